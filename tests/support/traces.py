"""Short words for reading a trace."""


def traced(api, identifier):
    return api.get("trace", "/", identifier)["messages"]


def only(api, identifier):
    [message] = traced(api, identifier)
    return message


def kinds(message):
    return [event["kind"] for event in message["events"]]


def story(api, identifier):
    """The kinds of its events, and its state."""
    message = only(api, identifier)
    return " ".join(kinds(message)), message["state"]


def event(message, kind):
    return next(each for each in message["events"] if each["kind"] == kind)
