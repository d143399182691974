"""Which class would be named in this picture?"""
