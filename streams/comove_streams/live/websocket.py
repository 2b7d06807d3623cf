"""A WebSocket client connection that passes each message to a callback."""

from collections.abc import Callable
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.frames import DATA_OPCODES, Frame
from websockets.protocol import Event


class CallbackWebSocket(ClientConnection):
    """Calls `on_message`, which must not raise, as soon as a message is parsed.

    This bypasses the queue and the await in `recv`, which cost as much as parsing a trade. With no
    queue to overflow, a slow consumer applies backpressure to the sender. `process_event` is
    private to websockets, so its version is capped.
    """

    def __init__(self, *args: Any, on_message: Callable[[bytes], None], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._on_message = on_message
        self._fragments: list[Any] = []

    def process_event(self, event: Event) -> None:
        if type(event) is not Frame or event.opcode not in DATA_OPCODES:
            super().process_event(event)
        elif event.fin and not self._fragments:
            self._on_message(bytes(event.data))
        else:
            self._fragments.append(event.data)
            if event.fin:
                fragments, self._fragments = self._fragments, []
                self._on_message(b"".join(fragments))
