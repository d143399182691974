"""Tables whose rows name images: `box_table` and `label_table` are the two readers.

A table of labels is read (`header`), a mapping is proposed for it (`proposing`), and `rows` applies
that. Labelling tools' own files become such tables in `tool_records`.
"""
