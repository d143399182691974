"""What full labels cost and buy, and which labels to check next."""
