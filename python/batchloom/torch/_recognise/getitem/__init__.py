"""Recognises a hand-written `__getitem__` by proof.

The method's own code runs once in a sandbox, where the dataset, the index and every name outside
the function are stand-ins. Whatever they are asked to do either has a rule, which holds for every
index, or ends the attempt. What the code read on its way becomes guards.

    tree/       expressions for a sample's arrays, as functions of the index
    sandbox/    the stand-ins, for Python's own objects
    rules/      the operations of NumPy, torch and pandas
    tracer      from a dataset to expressions and guards, with NumPy alone
    collation   whether torch would simply stack those values
    columns     the views that C++ gathers from
    batched     what is then done once for each batch
    recogniser  all of it, for the DataLoader
"""
