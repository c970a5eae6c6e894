from typing import Any

class Overridable:
    def __setattr__(self, name: str, value: Any) -> None: ...
