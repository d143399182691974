"""What does the model say of a photograph, and how far can that be trusted?"""
