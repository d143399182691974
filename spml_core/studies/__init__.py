"""The questions that the project answers, each with its use cases, result types and figures."""
