def render(run):
    return run.finalists.to_html()
