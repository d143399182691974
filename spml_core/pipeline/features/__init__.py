"""What does a frozen network make of each photograph?"""
