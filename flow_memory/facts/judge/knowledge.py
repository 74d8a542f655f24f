"""Word lists with what the rules know of the world: which things have one value, and which exclude each other."""

from flow_memory.facts.judge.grammar import stem, stems

# Relations in which a new value ends the old one.
ONE_VALUED = frozenset({"reside", "employer", "job", "school", "major", "called", "spouse", "commute"}) | stems("drive")
# Verbs that have one value at a time when they are followed by a certain preposition: "banks with", "hosted on".
_ONE_VALUED_VERBS = {
    "with": "bank pay live run build deploy manage format insure test",
    "by": "pay contact travel host manage own lead maintain insure",
    "in": "answer reply respond work written host run store keep track",
    "via": "pay",
    "on": "host run store deploy listen",
    "at": "host store",
    "as": "send",
    "to": "send deploy go point assign belong",
    "under": "license",
}
ONE_VALUED_WITH = {(verb, preposition) for preposition, verbs in _ONE_VALUED_VERBS.items() for verb in stems(verbs)}
# Relations that can have many values at once, even of one kind: "Likes Python" and "Likes Rust".
MANY_VALUED = stems("like speak know play learn read watch visit support accept allow eat avoid include teach own have")
HAVING = stems("have own")
# Roles that one person at a time has for a given thing: "leads the team".
IN_CHARGE = stems("own lead manage maintain handle run")

# Nouns that have one value at a time: "The default branch is main".
ATTRIBUTES = stems(
    "name nickname username surname handle pronouns age birthday email address phone number timezone zone locale "
    "currency city country location residence employer company job title role occupation profession position team "
    "department manager boss supervisor lead owner maintainer assignee ceo cto contact doctor dentist gp therapist "
    "accountant lawyer engineer landlord teacher wife husband spouse partner girlfriend boyfriend car "
    "laptop computer editor "
    "ide shell terminal browser os system theme font linter formatter framework database warehouse provider host "
    "hostname url endpoint port path directory folder branch region version model runner tracker registry broker "
    "plan tier status priority deadline budget salary rent limit size level format license bank airport airline gym "
    "school university major diet method channel tone style unit codename carrier insurer office"
)
# Modifiers that give any noun one value at a time: "favorite color".
SINGULAR = stems("favorite preferred default primary main best native home")
# A person is on or in only one of these at a time, so "the Pro plan" replaces "the Starter plan".
SETTINGS = stems("plan tier diet theme shift seat region branch timezone zone team department floor")
PEOPLE = stems(
    "user customer client sister brother sibling mother father mom mum dad parent son daughter child wife husband "
    "spouse partner girlfriend boyfriend friend colleague coworker cousin aunt uncle niece nephew grandmother "
    "grandfather neighbor neighbour roommate manager boss mentor family patient student he she they"
)
THINGS = stems(
    "project app server service site repo build deploy release meeting standup retro demo backup cache timeout "
    "production staging documentation data code storage search billing delivery payment lunch class"
)
# A number after one of these is an identifier and not a measurement: "ticket 12".
NUMBERED = stems("ticket issue order pr request invoice bug case task flight room chapter episode item story rfc line")

_KINDS = {
    "diet": "vegetarian vegan pescatarian omnivore flexitarian carnivore",
    "marital": "single engaged married divorced widowed separated",
    "job": "engineer developer programmer manager designer analyst scientist teacher nurse doctor lawyer accountant "
    "architect consultant director professor researcher chef midwife pharmacist journalist electrician "
    "intern tester cto ceo "
    "paralegal baker cook waiter barista cashier mechanic plumber carpenter pilot dentist vet surgeon therapist "
    "librarian lecturer recruiter marketer salesperson administrator assistant technician officer freelancer",
    "seniority": "junior mid-level senior staff principal",
    "skill": "beginner novice intermediate advanced expert fluent",
    "employment": "employed unemployed retired self-employed",
    "hours": "full-time part-time",
    "workplace": "remote,remotely,home office,on-site,onsite,in-person hybrid",
    "length": "short,brief,concise,terse,succinct long,detailed,verbose,thorough,lengthy",
    "tone": "formal informal,casual",
    "brightness": "dark light",
    "indent": "tabs spaces",
    "quotes": "single double",
    "temperature": "celsius fahrenheit kelvin",
    "units": "metric imperial",
    "distance": "miles kilometers,kilometres,km",
    "seat": "aisle window middle",
    "daytime": "morning afternoon evening night",
    "frequency": "hourly daily,nightly weekly biweekly,fortnightly monthly quarterly yearly,annually",
    "switch": "on,enabled,active,true off,disabled,inactive,false",
    "health": "broken,down,failing,offline fixed,working,up,passing,online,repaired",
    "progress": "pending open blocked shipped delivered closed,resolved,done,completed cancelled,canceled merged",
    "verdict": "pending approved rejected",
    "visibility": "public private",
    "obligation": "required,mandatory optional",
    "permission": "allowed,permitted forbidden,banned,prohibited",
    "rank": "low medium high",
    "hand": "left-handed right-handed",
    "casing": "camelcase snake_case kebab-case pascalcase",
    "format": "pdf csv json yaml xml html markdown excel toml parquet",
    "system": "macos,mac windows linux ubuntu debian fedora arch nixos",
    "phone": "iphone,ios android pixel galaxy",
    "editor": "vim neovim emacs vscode,vs helix sublime zed pycharm intellij cursor nano",
    "shell": "bash zsh fish powershell nushell",
    "browser": "chrome firefox safari edge brave opera",
    "language": "python java javascript typescript rust go,golang ruby php kotlin swift scala c c++ c# elixir perl",
    "database": "postgresql mysql mariadb sqlite mongodb oracle dynamodb cockroachdb",
    "warehouse": "snowflake bigquery redshift databricks clickhouse",
    "cloud": "aws azure gcp heroku vercel netlify digitalocean hetzner",
    "ci": "jenkins circleci travis buildkite teamcity actions",
    "forge": "github gitlab bitbucket",
    "node packages": "npm yarn pnpm bun",
    "python packages": "pip poetry uv pipenv conda pdm",
    "frontend": "react vue angular svelte",
    "web": "django flask fastapi rails",
    "tests": "pytest unittest jest vitest mocha",
    "tracker": "jira linear asana trello",
    "notes": "notion obsidian evernote confluence onenote",
    "chat": "slack discord mattermost",
    "mail": "gmail outlook fastmail protonmail",
    "music": "spotify tidal deezer",
    "tongue": "english german french spanish italian portuguese dutch polish swedish russian japanese chinese korean",
    "travel": "bike,bicycle,cycle car,drive walk,foot bus train tram subway,metro",
    "contact": "email phone text,sms",
    "company": "google microsoft apple amazon meta netflix openai ibm",
}
# Maps a stem to its kinds, and to its number in each. Members of one kind exclude each other, except for the
# synonyms joined by a comma above, which share a number.
KINDS: dict[str, dict[str, int]] = {}
for _kind, _members in _KINDS.items():
    for _number, _member in enumerate(_members.split()):
        for _term in stems(_member.replace(",", " ")):
            KINDS.setdefault(_term, {})[_kind] = _number

# People use several things of these kinds side by side.
SIDE_BY_SIDE = frozenset(
    {"language", "format", "chat", "notes", "mail", "cloud", "forge", "company", "system", "phone", "tongue", "travel"}
)
# One joins these without changing jobs.
GATHERINGS = stems(
    "club society association union party team group league choir band gym church community program project channel "
    "twitter facebook instagram linkedin reddit mastodon bluesky tiktok discord slack strava"
)
# Maps a unit to a tag for what it measures, so that "2 hours" can replace "30 minutes".
_UNITS = ("second ms minute hour day week month year", "byte kb mb gb tb kib mib gib", "kg lb lbs pound", "km mile")
UNITS = {unit: f"#{group.split()[0]}s" for group in _UNITS for unit in stems(group)}
# What each diet rules out.
DIETS = {
    stem("vegetarian"): stems("meat beef pork chicken fish"),
    stem("vegan"): stems("meat beef pork chicken fish dairy eggs"),
}
# A person can have several of these, so a second name does not replace the first.
SEVERAL = stems("friend colleague coworker sister brother cousin son daughter child neighbor neighbour cat dog pet")

# These contain cities, so living in one does not contradict living in a city.
REGIONS = stems(
    "europe asia africa america usa us states uk kingdom england scotland wales ireland germany france spain portugal "
    "italy netherlands belgium switzerland austria poland czechia hungary romania greece turkey ukraine russia sweden "
    "norway denmark finland canada mexico brazil argentina chile colombia peru india pakistan china japan korea "
    "taiwan vietnam thailand indonesia philippines australia zealand israel egypt nigeria kenya morocco california "
    "texas florida colorado oregon illinois ohio massachusetts ontario bavaria"
)

# Adjectives that describe a thing without identifying it: "The editor is slow" does not replace "The editor is Vim".
QUALITIES = stems(
    "slow fast good bad great nice old broken flaky stable strict noisy busy large big small expensive cheap private "
    "public important secret outdated deprecated required optional unknown wrong correct protected popular hard easy "
    "american british english french german italian spanish dutch polish swedish chinese japanese korean indian "
    "canadian australian brazilian mexican irish russian catholic jewish muslim christian hindu"
)
