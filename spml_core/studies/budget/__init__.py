"""What do full labels cost, and what do they buy?"""
