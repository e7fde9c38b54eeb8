"""The operations that have a proof.

Each rule runs the real operation on the real operands of index 0. That settles the result's type,
dtype, shape and strides under the installed versions, and raises what every index would raise. An
operation has a rule only if none of these depends on the index or the data. The values come from
the rule's expression, never from that example.
"""
