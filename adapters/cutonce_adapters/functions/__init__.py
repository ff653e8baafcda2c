"""Function calling, as the vendors of models spell it.

A *format* is one vendor's way to declare tools, to call them and to take their results. A *turn* is one
message of a model, with any number of calls in it.

    vendor     what a format must provide, and is given; `openai`, `anthropic` and `gemini` provide it
    toolset    a list of tools in one format, and the way back from a turn to calls of those tools
    portable   an input schema in the part of JSON Schema that vendors accept
"""
