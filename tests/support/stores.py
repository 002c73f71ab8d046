"""What a store holds, in forms that compare."""


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def all_documents(store):
    return [store.document(index).tolist() for index in range(store.num_documents)]
