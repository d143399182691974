"""Which classes does a bias starve?"""
