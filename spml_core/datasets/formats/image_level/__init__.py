"""Labels without boxes. Every source becomes rows of image, class and state.

A table is read (`header`), a mapping is proposed for it (`proposing`), and `rows` applies that.
Tools' own files become tables in `adapters`; class folders need none.
"""
