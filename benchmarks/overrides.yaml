# Model-labelled cases for benchmarks/overrides.py. Each case is a new fact and the one of `facts` that it
# replaces, or null. A case is held out if the first byte of its new fact's SHA-256 is odd.
- facts:
  - Lives in Toronto
  - Works in Mississauga
  - Grew up in Halifax
  - Sister lives in Vancouver
  - Works at Shopify
  - Owns Shopify stock
  - Is a backend engineer
  - Is vegetarian
  - Is allergic to peanuts
  - Likes olives
  - Likes hiking
  - Has 2 cats
  - Has a dog named Biscuit
  - Drives a Honda Civic
  - Speaks French
  - Is 34 years old
  - Favourite colour is green
  - Favourite band is Radiohead
  - Drinks coffee every morning
  - Is single
  - Goes to the gym on Mondays
  cases:
    Moved to Calgary: Lives in Toronto
    Sister moved to Seattle: Sister lives in Vancouver
    Started a new job at Stripe: Works at Shopify
    Is now vegan: Is vegetarian
    Hates olives: Likes olives
    Has three cats: Has 2 cats
    Drives a Tesla Model 3 now: Drives a Honda Civic
    Just turned 35: Is 34 years old
    Favorite color is orange: Favourite colour is green
    Quit drinking coffee: Drinks coffee every morning
    Got engaged: Is single
    Was promoted to engineering manager: Is a backend engineer
    Is allergic to shellfish: null
    Speaks Portuguese: null
    Brother lives in Ottawa: null
    Visited Montreal last summer: null
- facts:
  - The user lives in Munich.
  - The user was born in Graz.
  - The user's parents live in Linz.
  - The user works for Siemens.
  - The user's manager is Petra Vogel.
  - The user's mentor is Jonas Weber.
  - The user prefers dark mode.
  - The user prefers concise answers.
  - The user prefers Python for scripting.
  - The user prefers Go for services.
  - The user's email is k.huber@example.com.
  - The user's phone number is 555-0142.
  - The user uses Vim as their editor.
  - The user uses Docker daily.
  - The user is learning Japanese.
  - The user plays the cello.
  - The user does not eat pork.
  - The user's timezone is CET.
  - The user has an iPhone 13.
  - The user commutes by bike.
  - The user is training for a marathon.
  cases:
    The user has relocated to Zurich.: The user lives in Munich.
    The user now reports to Amir Haddad.: The user's manager is Petra Vogel.
    The user prefers light mode.: The user prefers dark mode.
    The user wants detailed answers.: The user prefers concise answers.
    The user prefers Ruby for scripting.: The user prefers Python for scripting.
    The user's email address is karl@example.org.: The user's email is k.huber@example.com.
    The user switched from Vim to Helix.: The user uses Vim as their editor.
    The user gave up learning Japanese.: The user is learning Japanese.
    The user eats pork again.: The user does not eat pork.
    The user upgraded to an iPhone 16.: The user has an iPhone 13.
    The user takes the train to work now.: The user commutes by bike.
    The user left Siemens.: The user works for Siemens.
    The user plays the piano.: null
    The user prefers Rust for embedded work.: null
    The user lived in Vienna as a student.: null
    The user's colleague prefers light mode.: null
- facts:
  - I live in Austin
  - I work remotely
  - I work at Dell
  - My wife works at Indeed
  - My wife's name is Carla
  - My son is 6 years old
  - My daughter is 9 years old
  - I love sushi
  - I can't stand jazz
  - I smoke
  - I wake up at 6am
  - I go to bed at 11pm
  - My budget for the trip is $2,000
  - My rent is $1,800 a month
  - I'm a morning person
  - I prefer aisle seats
  - I prefer email over phone calls
  - I bank with Chase
  - I'm reading Dune
  - I take 10mg of lisinopril daily
  - I don't have a car
  cases:
    I'm based in Denver these days: I live in Austin
    I work from the office now: I work remotely
    My wife joined Oracle: My wife works at Indeed
    My son is 7: My son is 6 years old
    I've come to love jazz: I can't stand jazz
    I quit smoking: I smoke
    I get up at 7:30 now: I wake up at 6am
    My rent went up to $1,950: My rent is $1,800 a month
    I'd rather have a window seat: I prefer aisle seats
    I prefer phone calls over email: I prefer email over phone calls
    I take 20mg of lisinopril daily: I take 10mg of lisinopril daily
    I bought a car: I don't have a car
    I love ramen: null
    I take 500mg of metformin daily: null
    I might move to Portland next year: null
    My budget for the kitchen is $9,000: null
- facts:
  - The project uses PostgreSQL 14
  - The project uses Redis for caching
  - The project is written in TypeScript
  - CI runs on Jenkins
  - Tests are run with Jest
  - The default branch is master
  - Deploys happen on Tuesdays
  - The staging server is at stage.example.com
  - The production server is at app.example.com
  - The API rate limit is 100 requests per minute
  - The API timeout is 30 seconds
  - Pull requests need 1 approval
  - The frontend is built with Webpack
  - Logs are kept for 30 days
  - Backups are kept for 90 days
  - Maria owns the billing service
  - Tom owns the search service
  - The release deadline is March 15
  - Feature flags are disabled in staging
  - The app is hosted on Heroku
  - Docs live in Confluence
  cases:
    The project uses PostgreSQL 16: The project uses PostgreSQL 14
    CI has moved to GitHub Actions: CI runs on Jenkins
    Tests are run with Vitest: Tests are run with Jest
    The default branch was renamed to main: The default branch is master
    Deploys now happen on Thursdays: Deploys happen on Tuesdays
    The API rate limit was raised to 500 requests per minute: The API rate limit is 100 requests per minute
    Pull requests require two approvals: Pull requests need 1 approval
    Vite replaced Webpack: The frontend is built with Webpack
    Logs are kept for 14 days: Logs are kept for 30 days
    Priya now owns the billing service: Maria owns the billing service
    Feature flags are enabled in staging: Feature flags are disabled in staging
    The release deadline slipped to April 2: The release deadline is March 15
    The project uses Sentry for error tracking: null
    Metrics are kept for 400 days: null
    Feature flags are enabled in production: null
    Maria owns the invoicing service: null
- facts:
  - Ada lives in Leeds
  - Ada's sister lives in Bristol
  - Ada's brother lives in York
  - Ada works as a nurse
  - Ada's sister is a teacher
  - Ada works night shifts
  - Ada is married to Sam
  - Ada's doctor is Dr. Okafor
  - Ada's dentist is Dr. Lin
  - Ada likes gardening
  - Ada dislikes horror films
  - Ada has one child
  - Ada is studying for a master's degree
  - Ada's sister has a parrot
  - Ada supports Arsenal
  - Ada volunteers at the food bank
  - Ada's car is a Ford Fiesta
  - Ada is afraid of flying
  - Ada's shoe size is 6
  - Ada rents a flat
  - Ada's mother is 71
  cases:
    Ada's sister has moved to Cardiff: Ada's sister lives in Bristol
    Ada now lives in Manchester: Ada lives in Leeds
    Ada works as a midwife: Ada works as a nurse
    Ada works day shifts: Ada works night shifts
    Ada and Sam are divorced: Ada is married to Sam
    Ada's new dentist is Dr. Patel: Ada's dentist is Dr. Lin
    Ada enjoys horror films: Ada dislikes horror films
    Ada has two children: Ada has one child
    Ada finished her master's degree: Ada is studying for a master's degree
    Ada no longer volunteers at the food bank: Ada volunteers at the food bank
    Ada is not afraid of flying anymore: Ada is afraid of flying
    Ada's sister became a head teacher: Ada's sister is a teacher
    Ada's father is 74: null
    Sam dislikes gardening: null
    Ada's cousin moved to Leeds: null
    Ada's brother has a parrot: null
- facts:
  - Prefers tabs over spaces
  - Prefers single quotes in JavaScript
  - Prefers double quotes in Python
  - Uses pytest for testing
  - Uses black for formatting
  - Uses mypy
  - Maximum line length is 88
  - Wants type hints in all functions
  - Uses macOS
  - Shell is zsh
  - Likes functional programming
  - Dislikes ORMs
  - Writes commit messages in English
  - Wants to be called Rob
  - Pronouns are he/him
  - Is a junior developer
  - Has 3 years of experience with Rust
  - Has 8 years of experience with Java
  - Never wants emojis in replies
  - Reviews code in the morning
  - Uses npm
  cases:
    Prefers spaces over tabs: Prefers tabs over spaces
    Prefers double quotes in JavaScript: Prefers single quotes in JavaScript
    Uses ruff for formatting: Uses black for formatting
    Maximum line length is 120: Maximum line length is 88
    Switched to Linux: Uses macOS
    Uses fish as shell: Shell is zsh
    Goes by Robert now: Wants to be called Rob
    Is a senior developer: Is a junior developer
    Has 4 years of experience with Rust: Has 3 years of experience with Rust
    Is fine with emojis in replies: Never wants emojis in replies
    Uses pnpm instead of npm: Uses npm
    Stopped using mypy: Uses mypy
    Uses Sphinx for documentation: null
    Has 2 years of experience with Kotlin: null
    Dislikes microservices: null
    Does not want type hints in test files: null
- facts:
  - Customer is on the Starter plan
  - Customer pays monthly
  - Customer has 25 seats
  - Customer has 3 open tickets
  - The account manager is Lena Fischer
  - The billing contact is Omar Said
  - The technical contact is Wei Zhang
  - Shipping address is 12 Elm Street, Dayton
  - Billing address is 400 Oak Avenue, Dayton
  - Preferred language is Spanish
  - Customer is subscribed to the newsletter
  - Two-factor authentication is off
  - The contract ends on 2026-06-30
  - The contract started on 2024-07-01
  - Customer pays by credit card
  - Customer uses the Slack integration
  - Data is stored in the EU region
  - Order 1042 is pending
  - Order 1043 is pending
  - Customer is unhappy with response times
  - The discount is 10%
  cases:
    Customer upgraded to the Business plan: Customer is on the Starter plan
    Customer pays annually: Customer pays monthly
    Customer has 40 seats: Customer has 25 seats
    The billing contact is now Julia Roth: The billing contact is Omar Said
    'New shipping address: 9 Pine Road, Akron': Shipping address is 12 Elm Street, Dayton
    Customer unsubscribed from the newsletter: Customer is subscribed to the newsletter
    Two-factor authentication is on: Two-factor authentication is off
    The contract was extended until 2027-06-30: The contract ends on 2026-06-30
    Customer pays by bank transfer: Customer pays by credit card
    Order 1042 has shipped: Order 1042 is pending
    Customer is happy with response times: Customer is unhappy with response times
    Lena Fischer is no longer the account manager: The account manager is Lena Fischer
    Order 1044 is pending: null
    Customer uses the Jira integration: null
    The legal contact is Ines Costa: null
    Customer asked about the Enterprise plan: null
- facts:
  - User is a student at McGill
  - User majors in biology
  - User lives with two roommates
  - User lives in Montreal
  - User has a part-time job at a bakery
  - User plays volleyball on Fridays
  - User plays chess online
  - User weighs 72 kg
  - User is 180 cm tall
  - User runs 5 km a day
  - User is lactose intolerant
  - User's girlfriend is Noor
  - User's best friend is Felix
  - User wants to become a vet
  - User drinks alcohol socially
  - User's favourite food is pizza
  - User's favourite film is Arrival
  - User is saving for a laptop
  - User has a Netflix subscription
  - User used to play hockey
  - User's exam is on 12 May
  cases:
    User transferred to Concordia: User is a student at McGill
    User changed major to chemistry: User majors in biology
    User lives alone: User lives with two roommates
    User plays volleyball on Sundays instead: User plays volleyball on Fridays
    User weighs 68 kg: User weighs 72 kg
    User runs 8 km a day: User runs 5 km a day
    User broke up with Noor: User's girlfriend is Noor
    User wants to become a doctor instead: User wants to become a vet
    User doesn't drink alcohol: User drinks alcohol socially
    Ramen is the user's favourite food: User's favourite food is pizza
    User cancelled Netflix: User has a Netflix subscription
    User's exam was postponed to 19 May: User's exam is on 12 May
    User swims 1 km a day: null
    User's favourite book is Middlemarch: null
    User has a Spotify subscription: null
    Felix lives in Quebec City: null
- facts:
  - The nightly export runs at 02:00 UTC
  - The weekly report runs on Sunday
  - The orders table has 4 million rows
  - The customers table has 200,000 rows
  - Use the v1 endpoint for payments
  - Always run migrations before deploying
  - The linter is flake8
  - The search tool is broken
  - The weather tool needs an API key
  - Retries are set to 3
  - 'Batch size: 500'
  - The warehouse is Snowflake
  - 'Alerts go to #data-oncall'
  - Reports are sent as PDF
  - The Python version is 3.10
  - Do not use the staging database for tests
  - The standup is at 9:30
  - The retro is at 16:00
  - The cache is stored in /var/cache/app
  - The vendor API does not support pagination
  - The team has 6 engineers
  cases:
    The nightly export now runs at 04:00 UTC: The nightly export runs at 02:00 UTC
    The orders table has 5 million rows: The orders table has 4 million rows
    Use the v2 endpoint for payments: Use the v1 endpoint for payments
    The search tool works again: The search tool is broken
    'Batch size: 2000': 'Batch size: 500'
    We migrated the warehouse to BigQuery: The warehouse is Snowflake
    'Alerts go to #platform-alerts': 'Alerts go to #data-oncall'
    Upgraded to Python 3.12: The Python version is 3.10
    Standup moved to 10:15: The standup is at 9:30
    The vendor API supports pagination: The vendor API does not support pagination
    The weather tool no longer needs an API key: The weather tool needs an API key
    Send reports as CSV, not PDF: Reports are sent as PDF
    The invoices table has 90,000 rows: null
    Always run the linter before deploying: null
    The calendar tool is broken: null
    The vendor API does not support webhooks: null
- facts:
  - Wohnt in Hamburg
  - Hat 2 Kinder
  - Mag Koriander
  - Arbeitet bei Airbus
  - Le gusta el café
  - Habla italiano
  - 喜欢喝茶
  - Is pregnant
  - Follows a keto diet
  - Owns a sailing boat
  - Is the treasurer of the rowing club
  - Prefers Celsius
  - Prefers tea to coffee
  - Stays at Marriott hotels when travelling
  - Home airport is HAM
  - Passport expires in 2027
  - Wears glasses
  - Is looking for a new job
  - Earns 70,000 euros a year
  - Likes cats and dogs
  - Birthday is on 4 June
  cases:
    Hat 3 Kinder: Hat 2 Kinder
    Mag keinen Koriander: Mag Koriander
    Wohnt jetzt in Bremen: Wohnt in Hamburg
    Gave birth to a girl in May: Is pregnant
    Follows a Mediterranean diet: Follows a keto diet
    Sold the sailing boat: Owns a sailing boat
    Prefers Fahrenheit: Prefers Celsius
    Prefers coffee to tea: Prefers tea to coffee
    Passport expires in 2037: Passport expires in 2027
    Is not looking for a job any more: Is looking for a new job
    Salary is 78,000 euros: Earns 70,000 euros a year
    Birthday is actually on 14 June: Birthday is on 4 June
    Habla francés: null
    喜欢喝咖啡: null
    Visa expires in 2028: null
    Prefers trains to planes: null
# These are all for tuning.
- part: tuning
  facts:
  - User lives in Melbourne
  - User's partner works in Geelong
  - User works at Telstra
  - User is a data analyst
  - User has two dogs
  - User's daughter attends Brunswick Primary
  - User prefers metric units
  - User prefers bullet points over paragraphs
  - User likes spicy food
  - User is allergic to penicillin
  - User's gym is Anytime Fitness
  - User practises yoga twice a week
  - User drinks oat milk
  - User's phone is a Galaxy S21
  - User is renovating the bathroom
  - User's mortgage rate is 5.9%
  - User barracks for Carlton
  - User doesn't like camping
  - User's mother lives in Perth
  - User is learning the guitar
  - User sleeps 6 hours a night
  cases:
    User has just moved to Hobart: User lives in Melbourne
    User is now employed by Atlassian: User works at Telstra
    User now has three dogs: User has two dogs
    User's daughter now attends Northcote High: User's daughter attends Brunswick Primary
    User prefers paragraphs over bullet points: User prefers bullet points over paragraphs
    User no longer enjoys spicy food: User likes spicy food
    User practises yoga four times a week: User practises yoga twice a week
    User's phone is now a Pixel 9: User's phone is a Galaxy S21
    The bathroom renovation is finished: User is renovating the bathroom
    User's mortgage rate dropped to 5.4%: User's mortgage rate is 5.9%
    User loves camping: User doesn't like camping
    User sleeps 8 hours a night: User sleeps 6 hours a night
    User is allergic to latex: null
    User's father lives in Darwin: null
    User is learning to surf: null
    User went to Bali in July: null
- part: tuning
  facts:
  - The backend is written in Java
  - The mobile app is written in Swift
  - The repo is hosted on GitLab
  - Releases are cut every two weeks
  - Code coverage must be above 80%
  - The Node version is 18
  - The primary region is us-east-1
  - Secrets are stored in 1Password
  - The on-call rotation is weekly
  - Dana is the release manager
  - The load balancer is HAProxy
  - The payments module is deprecated
  - Integration tests are flaky
  - Integration tests take 25 minutes
  - Unit tests take 2 minutes
  - Force pushes are allowed on feature branches
  - The queue has 4 workers
  - The team uses Scrum
  - Error reports go to Rollbar
  - The admin panel requires a VPN
  - Images are built with Docker
  cases:
    The backend has been rewritten in Kotlin: The backend is written in Java
    The repo now lives on GitHub: The repo is hosted on GitLab
    Releases are cut every week: Releases are cut every two weeks
    Code coverage must be above 90%: Code coverage must be above 80%
    The Node version is now 22: The Node version is 18
    The primary region is eu-west-2: The primary region is us-east-1
    Secrets are now stored in Doppler: Secrets are stored in 1Password
    Marco took over as release manager: Dana is the release manager
    Integration tests are no longer flaky: Integration tests are flaky
    Integration tests take 12 minutes: Integration tests take 25 minutes
    The team switched from Scrum to Kanban: The team uses Scrum
    The admin panel doesn't require a VPN anymore: The admin panel requires a VPN
    The CLI is written in Go: null
    Smoke tests take 40 seconds: null
    Force pushes are not allowed on main: null
    The backup region is us-west-2: null
- part: tuning
  facts:
  - I'm a paralegal
  - I live in Chicago
  - I take the bus to work
  - My landlord is Mr. Petrov
  - I have one sibling
  - I'm dating Chris
  - I prefer texts to calls
  - I don't drink coffee
  - I eat gluten
  - My favorite season is autumn
  - My favorite author is Le Guin
  - I play soccer on Saturdays
  - I use an Android phone
  - I'm 27 years old
  - My cat is named Miso
  - My lease ends in August
  - I want to buy a condo
  - I'm on the night shift
  - I subscribe to the New Yorker
  - I usually fly United
  - My insurance provider is Aetna
  cases:
    I'm a lawyer now: I'm a paralegal
    I now live in Milwaukee: I live in Chicago
    I cycle to work these days: I take the bus to work
    My landlord is Ms. Alvarez: My landlord is Mr. Petrov
    Chris and I broke up: I'm dating Chris
    I've started drinking coffee: I don't drink coffee
    I stopped eating gluten: I eat gluten
    My favorite season is spring: My favorite season is autumn
    I'm 28: I'm 27 years old
    My lease ends in December: My lease ends in August
    I'm on the day shift now: I'm on the night shift
    I switched my insurance provider to Cigna: My insurance provider is Aetna
    My favorite poet is Szymborska: null
    I play tennis on Saturdays: null
    I subscribe to the Economist: null
    Chris lives in Evanston: null
- part: tuning
  facts:
  - Prefers formal tone in emails
  - Prefers casual tone in chat
  - Wants code examples in Python
  - Wants summaries under 200 words
  - Does not want follow-up questions
  - Likes analogies
  - Timezone is America/Denver
  - Works 9am to 5pm
  - Job title is Product Designer
  - Reports to Helen Cho
  - Is on the Growth team
  - Uses Figma for mockups
  - Uses Chrome
  - Keeps notes in Evernote
  - Has a standing desk
  - Has a weekly one-on-one on Wednesday
  - Is preparing a talk for Config
  - Company has 120 employees
  - Laptop is a ThinkPad X1
  - Is colour-blind
  - Dislikes long meetings
  cases:
    Prefers casual tone in emails: Prefers formal tone in emails
    Wants code examples in TypeScript: Wants code examples in Python
    Wants summaries under 100 words: Wants summaries under 200 words
    Welcomes follow-up questions: Does not want follow-up questions
    Timezone is Europe/Dublin: Timezone is America/Denver
    Works 7am to 3pm: Works 9am to 5pm
    Job title is Design Lead: Job title is Product Designer
    Manager is now Sanjay Rao: Reports to Helen Cho
    Uses Penpot for mockups: Uses Figma for mockups
    Switched to Firefox: Uses Chrome
    Keeps notes in Obsidian now: Keeps notes in Evernote
    Company has grown to 180 employees: Company has 120 employees
    Uses Miro for workshops: null
    Likes diagrams: null
    Helen Cho reports to the CEO: null
    Prefers formal tone in contracts: null
# These were written after the rules were fixed, and are in neither half.
- part: later
  facts:
  - The user lives in Lyon.
  - The user's brother works at Renault.
  - The user works at Sanofi.
  - The user is a lab technician.
  - The user has one grandchild.
  - The user's favourite wine is Morgon.
  - The user enjoys baking.
  - The user enjoys cycling.
  - The user avoids dairy.
  - The user's car is a Peugeot 208.
  - The user walks 6,000 steps a day.
  - The user's pharmacy is Pharmacie Bellecour.
  - The user is renting an apartment.
  - The user prefers trains over flights.
  - The user's Italian level is A2.
  - The user sings in a choir.
  - The user reads Le Monde.
  - The user has high blood pressure.
  - The user's grocery budget is 400 euros a month.
  - The user's neighbour has a dog.
  - The user does not use social media.
  cases:
    The user recently relocated to Nantes.: The user lives in Lyon.
    The user's brother now works for Michelin.: The user's brother works at Renault.
    The user has retired from Sanofi.: The user works at Sanofi.
    The user has two grandchildren.: The user has one grandchild.
    The user's favourite wine is Chablis.: The user's favourite wine is Morgon.
    The user has lost interest in baking.: The user enjoys baking.
    The user no longer avoids dairy.: The user avoids dairy.
    The user walks 10,000 steps a day.: The user walks 6,000 steps a day.
    The user bought an apartment.: The user is renting an apartment.
    The user's Italian level is B1.: The user's Italian level is A2.
    The user left the choir.: The user sings in a choir.
    The user's grocery budget is now 450 euros a month.: The user's grocery budget is 400 euros a month.
    The user enjoys pottery.: null
    The user's Spanish level is A1.: null
    The user's niece moved to Paris.: null
    The user is thinking of buying an electric car.: null
- part: later
  facts:
  - The ETL job runs hourly
  - The ML model is retrained monthly
  - The dashboard is built in Looker
  - Raw events are stored in S3
  - The retention period is 180 days
  - The Kafka cluster has 3 brokers
  - The Spark cluster has 12 nodes
  - Yusuf maintains the ingestion pipeline
  - The schema registry is at registry.internal:8081
  - dbt version is 1.6
  - PII columns are not encrypted
  - Analysts have write access to the sandbox
  - The SLA for the sales report is 8am
  - Use UTC for all timestamps
  - The geocoding API costs $5 per 1,000 calls
  - The legacy CRM is still in use
  - Backfills need approval from Nina
  - The staging bucket is acme-stg
  - Failed jobs are retried twice
  - The data catalog is Amundsen
  - Slack notifications are muted
  cases:
    The ETL job runs every 15 minutes: The ETL job runs hourly
    The ML model is retrained weekly: The ML model is retrained monthly
    The dashboard was moved from Looker to Metabase: The dashboard is built in Looker
    The retention period has been reduced to 90 days: The retention period is 180 days
    The Kafka cluster has 5 brokers: The Kafka cluster has 3 brokers
    Elif maintains the ingestion pipeline now: Yusuf maintains the ingestion pipeline
    dbt version is 1.8: dbt version is 1.6
    PII columns are encrypted: PII columns are not encrypted
    The geocoding API costs $7 per 1,000 calls: The geocoding API costs $5 per 1,000 calls
    The legacy CRM is no longer in use: The legacy CRM is still in use
    Failed jobs are retried 5 times: Failed jobs are retried twice
    The data catalog is DataHub: The data catalog is Amundsen
    The Redis cluster has 6 nodes: null
    Processed events are stored in Iceberg: null
    Analysts do not have write access to production: null
    Yusuf maintains the export pipeline: null
- part: later
  facts:
  - Name is Tunde
  - Lives in Atlanta
  - Is from Lagos
  - Works for Delta
  - Wife works for Emory
  - Has 3 kids
  - Oldest son plays basketball
  - Coaches youth soccer
  - Likes Afrobeats
  - Hates cold weather
  - Prefers phone calls to video calls
  - Drives a Toyota Highlander
  - Goes to church on Sundays
  - Is trying to lose weight
  - Doesn't eat red meat
  - Invests in index funds
  - Credit score is 710
  - Mobile carrier is Verizon
  - Is studying for the PMP exam
  - Takes vitamin D
  - Favorite team is the Hawks
  cases:
    Is living in Charlotte now: Lives in Atlanta
    Accepted a position at Home Depot: Works for Delta
    Wife no longer works for Emory: Wife works for Emory
    Has four children: Has 3 kids
    Stopped coaching youth soccer: Coaches youth soccer
    Actually likes cold weather: Hates cold weather
    Prefers video calls to phone calls: Prefers phone calls to video calls
    Drives a Kia Telluride: Drives a Toyota Highlander
    Eats red meat: Doesn't eat red meat
    Credit score rose to 745: Credit score is 710
    Changed mobile carrier to T-Mobile: Mobile carrier is Verizon
    Passed the PMP exam: Is studying for the PMP exam
    Youngest son plays baseball: null
    Takes vitamin B12: null
    Wife drives a Subaru: null
    Likes gospel music: null
- part: later
  facts:
  - Mei prefers short answers
  - Mei writes her thesis in LaTeX
  - Mei's supervisor is Prof. Brandt
  - Mei's thesis is due on 30 September
  - Mei uses Zotero for references
  - Mei uses R for statistics
  - Mei's office is in Building C
  - Mei teaches two tutorials
  - Mei lives in Utrecht
  - Mei's parents live in Chengdu
  - Mei is a PhD student
  - Mei's stipend is 2,400 euros
  - Mei prefers APA style
  - Mei likes bouldering
  - Mei is not on LinkedIn
  - Mei's lab meeting is on Thursday
  - Mei speaks Mandarin
  - Mei has a conference in June
  - Mei works best in the evening
  - Mei's bike is a Gazelle
  - Mei's paper is under review
  cases:
    Mei prefers thorough answers: Mei prefers short answers
    Mei's supervisor is now Prof. de Wit: Mei's supervisor is Prof. Brandt
    Mei's thesis is due on 15 December: Mei's thesis is due on 30 September
    Mei uses Mendeley for references: Mei uses Zotero for references
    Mei's office is in Building F: Mei's office is in Building C
    Mei teaches three tutorials: Mei teaches two tutorials
    Mei moved to Leiden: Mei lives in Utrecht
    Mei's stipend increased to 2,650 euros: Mei's stipend is 2,400 euros
    Mei prefers Chicago style: Mei prefers APA style
    Mei is on LinkedIn: Mei is not on LinkedIn
    Mei's lab meeting moved to Monday: Mei's lab meeting is on Thursday
    Mei's paper was accepted: Mei's paper is under review
    Mei uses Python for simulations: null
    Mei speaks Dutch: null
    Mei has a conference in October: null
    Mei's roommate moved to Delft: null
