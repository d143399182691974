"""Tables whose rows name images. `box_table` and `label_table` are the two readers.

`proposing` works out which column says what, with the help of `columns` (images and splits) and
`cells` (labels). `mapping` applies the result.
"""
