"""The Python tool of research.yaml."""


def as_markdown(title: str, findings: list[str]) -> str:
    """Lay a report out as Markdown.

    Args:
        title: The report's heading.
        findings: One sentence each, with its source.
    """
    return f"# {title}\n\n" + "".join(f"- {finding}\n" for finding in findings)
