format_version: 1
identity:
  tone: brief
categories:
- empty
- general
- home
facts:
- item_id: '20261225_0747'
  content: Moved to Lisbon
  category: home
  owner: user
  created_at: '2026-12-25T13:45:17.625673+00:00'
  updated_at: '2026-12-25T13:45:17.625673+00:00'
- item_id: 20261225_95c0
  content: Short answers work
  category: general
  owner: self
  created_at: '2026-12-25T13:45:17.628736+00:00'
  updated_at: '2026-12-25T13:45:17.628736+00:00'
