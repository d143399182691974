"""Which labels should annotators check next?"""
