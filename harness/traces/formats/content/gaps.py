"""What a traced call may lack. Each cause has one sentence, since calls are grouped by it."""

# The content was not captured.
OTEL_OFF = (
    "The trace lacks the prompt or the reply: set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="
    "SPAN_ONLY and OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental in the traced app."
)
TRACELOOP_OFF = "The trace lacks the prompt or the reply: set TRACELOOP_TRACE_CONTENT=true in the traced app."
VERCEL_OFF = (
    "The trace lacks the prompt or the reply: leave recordInputs and recordOutputs on in the AI SDK's "
    "experimental_telemetry."
)
ANTHROPIC_OFF = (
    "The trace lacks the prompt or the reply: set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content in "
    "the traced app, and stream with messages.stream."
)
SENTRY_OFF = (
    'The trace lacks the prompt or the reply: give sentry_sdk.init data_collection={"gen_ai": {"inputs": '
    'True, "outputs": True}} or, before sentry-sdk 3, send_default_pii=True.'
)
LANGFUSE_OFF = (
    "The trace lacks the prompt or the reply: export each observation's input and output, and leave "
    "capture_input and capture_output on in Langfuse's @observe."
)
LANGSMITH_OFF = (
    "The trace lacks the prompt or the reply: export each run's inputs and outputs, and unset "
    "LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS in the traced app."
)
OPENINFERENCE_OFF = (
    "The prompt or the reply is hidden: unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the "
    "other OPENINFERENCE_HIDE_ variables in the traced app."
)
OPENINFERENCE_IMAGE = (
    "An image of the prompt is hidden: unset OPENINFERENCE_HIDE_INPUT_IMAGES, and raise "
    "OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH in the traced app."
)
LOG_OFF = "The log lacks the prompt or the reply: log the whole body of each request and of each response."

# It was cut.
LENGTH_LIMIT = (
    "The prompt or the reply is cut short: unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT in the traced app."
)
COUNT_LIMIT = (
    "The span lost some of its attributes, and with them messages: raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT "
    "from its default of 128 in the traced app."
)
ANTHROPIC_CUT = (
    "The prompt or the reply is cut short: raise ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES in the "
    "traced app."
)
LANGFUSE_CUT = (
    "Langfuse cut or replaced the prompt or the reply: keep each under 1 MB, and mend the `mask` function "
    "if it raises."
)
SENTRY_CUT = (
    "Sentry cut the history or a text: use sentry-sdk 3, or give sentry_sdk.init stream_gen_ai_spans=True, "
    "and leave max_value_length unset."
)
SENTRY_FILTERED = (
    "Sentry's data scrubbing replaced the prompt or the reply: take the gen_ai attributes out of the "
    "Advanced Data Scrubbing rules, under Security & Privacy."
)
HISTORY_CUT = (
    "The history has a tool's result but not the call that asked for it: trace the provider's SDK itself, "
    "as OpenInference's instrumentors do, or log each request whole."
)

# The tracer has no setting that would keep it.
_INSTEAD = "and no setting of this tracer keeps it: use OpenInference's instrumentor, or log the bodies."
NO_TOOL_RESULT = f"The history lacks a tool's result, {_INSTEAD}"
NO_TOOL_CALL = f"The reply lacks its tool call, {_INSTEAD}"
NO_PARTS = f"The prompt lacks a message that was sent as a list of parts, {_INSTEAD}"
NO_MEDIA = f"The prompt lacks an image or a file, {_INSTEAD}"
NO_NULLS = f'A tool\'s argument may be null or the text "None", as the type is lost, {_INSTEAD}'
UNKNOWN_REPLY = "The reply is in no shape that harness knows: trace the provider's reply, or its message."
