"""Our `.proto` files agree with the installed TensorFlow."""

import mmap

import pytest

from tests.stock import descriptors


@pytest.fixture(scope="module")
def installed():
    return descriptors.tensorflows()


def _messages(scope):
    for message in scope.values():
        yield message
        yield from _messages(message.nested_types_by_name)


def _describe(field):
    kind = field.message_type or field.enum_type
    oneof = field.containing_oneof
    return field.name, field.type, field.is_repeated, kind and kind.full_name, oneof and oneof.name


def test_field_numbers_and_types(installed):
    pool, _ = installed
    checked = 0
    for file in descriptors.ours()[1]:
        for message in _messages(file.message_types_by_name):
            theirs = pool.FindMessageTypeByName(message.full_name).fields_by_number
            for field in message.fields:
                assert _describe(field) == _describe(theirs[field.number]), field.full_name
                checked += 1
        for enum in file.enum_types_by_name.values():
            theirs = pool.FindEnumTypeByName(enum.full_name).values_by_number
            assert [v.name for v in enum.values] == [theirs[v.number].name for v in enum.values]
    assert checked > 150


def test_method_paths(installed):
    pool, library = installed
    methods = [
        method
        for file in descriptors.ours()[1]
        for service in file.services_by_name.values()
        for method in service.methods
    ]
    assert len(methods) == 10

    def describe(method):
        types = method.input_type.full_name, method.output_type.full_name
        return *types, method.client_streaming, method.server_streaming

    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        for method in methods:
            service = method.containing_service.full_name
            if service == "tensorflow.WorkerService":
                # TensorFlow writes these paths by hand; its descriptor has another package.
                assert data.find(f"/{service}/{method.name}\0".encode()) >= 0
            else:
                assert describe(method) == describe(pool.FindMethodByName(method.full_name))
