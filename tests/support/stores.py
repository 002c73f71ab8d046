"""What a store holds, in forms that compare."""


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.name != ".tokmill.lock")
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in paths}


def all_documents(store):
    return [store.document(index).tolist() for index in range(store.num_documents)]


def all_texts(store):
    return [store.encoding.decode(ids[:-1]) for ids in all_documents(store)]


def file_of(store, pattern):
    """A file's name holds a hash, so it is found by a glob."""
    (path,) = store.path.glob(pattern)
    return path
