"""A team's way to a tagger: questions, answers, the current model, its quality and its tags."""
