"""Damaging replies on purpose, and judging what the app did about it.

`injector` finds the kinds that apply to a case, and chooses which attempts to damage.
`damage` lists the kinds and applies one: it breaks the connection,
sends the error that the provider's module declares, or has `answer_damage` change the answer.
`tool_damage` cuts or fails a recorded tool's result. `trials` judges what the app then did.
"""
