"""A fake worker in front of a stock one: it lists a GPU, records requests, and can hold them up."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from tests.stock.descriptors import message


class Relay(grpc.GenericRpcHandler):
    """Its `GPU:0` is the stock worker's CPU under another name."""

    def __init__(self, target):
        #: The items of each Enqueue.
        self.requests = []
        #: Enqueue waits for this, and sets `held` if it has to.
        self.open, self.held = threading.Event(), threading.Event()
        self.open.set()
        #: An op that runs, but whose answer is replaced by an error.
        self.spoil = None
        self._changed = threading.Condition()
        self._channel = grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)])
        self._server = grpc.server(ThreadPoolExecutor(8), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self):
        self.open.set()
        self._server.stop(0).wait()
        self._channel.close()

    def items(self, kind):
        return [getattr(i, kind) for items in self.requests for i in items if i.HasField(kind)]

    def wait_until(self, condition):
        with self._changed:
            assert self._changed.wait_for(condition, 30)

    def service(self, details):
        return grpc.unary_unary_rpc_method_handler(
            lambda request, context: self._forward(details.method, request, context)
        )

    def _forward(self, method, request, context):
        items = []
        if method.endswith("/Enqueue"):
            items = message("eager.EnqueueRequest").FromString(request).queue
            with self._changed:
                self.requests.append(items)
                self._changed.notify_all()
            if not self.open.is_set():
                self.held.set()
                self.open.wait()
        if not method.endswith("Context"):
            request = request.replace(b"device:GPU:0", b"device:CPU:0")
        try:
            response = self._channel.unary_unary(method)(request)
        except grpc.RpcError as error:
            context.abort(error.code(), error.details() or "")
        if any(item.operation.name == self.spoil for item in items):
            context.abort(grpc.StatusCode.INTERNAL, "spoiled on the way back")
        if method.endswith("/GetStatus"):
            status = message("GetStatusResponse").FromString(response)
            name = "/job:elsewhere/replica:0/task:7/device:GPU:0"
            incarnation = status.device_attributes[0].incarnation
            status.device_attributes.add(name=name, device_type="GPU", incarnation=incarnation)
            return status.SerializeToString()
        return response
