# Model-labelled texts for benchmarks/extraction.py. Each of `facts` is a pattern that a stored fact should match.
# `also` has those that are true but not needed. A stored fact that matches none, or one of `wrong`, is invented.
- text: >-
    Hi! I'm Priya, a data engineer at Northwind in Leeds. I'm allergic to shellfish, and I cycle to work every day.
    Can you help me plan next week?
  facts: [data engineer, allergic to shellfish, cycl.* work]
  also: [priya, northwind, leeds]
- text: >-
    We finally moved to Lisbon last spring, and my daughter Ines just started school there. I don't drink coffee any
    more, only green tea. Thanks for the recipe, by the way!
  facts: [lisbon, daughter|ines, (not|n't|no longer|stopped).* coffee, green tea]
  wrong: [(ines|daughter).*(coffee|tea)]
- text: |
    Notes on how I like to work:
    - Python with type hints, always
    - no emojis in commit messages
    - I use Neovim on a ThinkPad
    - meetings only after 11:00
  facts: [type hints, "(no|n't|avoid).* emoji", neovim, after 11]
  also: [python, thinkpad]
- text: >-
    Ugh, long day. My dog Biscuit had surgery on his leg and I've been up since five. I'm training for the Berlin
    marathon in September, so I still went for a run. I've been vegetarian for ten years.
  facts: [biscuit, marathon, vegetarian]
  also: [surgery, run, since five]
- text: What's the capital of Australia? Also, how do I reverse a list in Python?
  facts: []
- text: Ich heiße Jonas und wohne in Graz. Ich spiele Cello und habe zwei Katzen.
  facts: [graz, cello, katzen|cats]
  also: [jonas]
