"""What data is there, and how does more get in?"""
