"""The HTML report and the terminal summaries, rendered from results that workflows/ has computed."""
