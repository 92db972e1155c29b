"""Request parameters that several blueprints accept."""

from typing import Annotated

from pydantic import Field

MAX_ID = 2**31 - 1
ID_CONVERTER = f"int(max={MAX_ID})"

UnsignedInt = Annotated[int, Field(ge=0, le=MAX_ID)]
