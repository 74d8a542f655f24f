CREATE SCHEMA flow_memory;
CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;
CREATE TABLE flow_memory._2_vectors (
    _row bigint NOT NULL,
    model text NOT NULL COLLATE pg_catalog."C",
    change bigint NOT NULL,
    vector public.halfvec
);
CREATE TABLE flow_memory._2_words (
    _row bigint NOT NULL,
    length integer NOT NULL,
    digest bytea NOT NULL,
    words text NOT NULL COLLATE pg_catalog."C",
    lexemes tsvector GENERATED ALWAYS AS (array_to_tsvector(string_to_array(TRIM(BOTH FROM words), ' '::text))) STORED
);
CREATE TABLE flow_memory._catalog (
    version integer NOT NULL,
    revision text NOT NULL
);
CREATE TABLE flow_memory._collections (
    id integer NOT NULL,
    project text NOT NULL,
    name text NOT NULL,
    table_name text NOT NULL,
    definition text NOT NULL,
    changes bigint NOT NULL,
    last_key bigint NOT NULL
);
CREATE TABLE flow_memory._receipts (
    collection integer NOT NULL,
    id text NOT NULL,
    expiry bigint NOT NULL,
    digest text NOT NULL,
    reply text NOT NULL
);
CREATE TABLE flow_memory._signs (
    collection integer NOT NULL,
    model text NOT NULL,
    change bigint NOT NULL,
    size bigint NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE flow_memory.default_customers (
    _row bigint NOT NULL,
    email text NOT NULL COLLATE pg_catalog."C",
    name text COLLATE pg_catalog."C"
);
CREATE TABLE flow_memory.default_invoices (
    _row bigint NOT NULL,
    id bigint NOT NULL,
    customer text COLLATE pg_catalog."C",
    total numeric,
    rate double precision,
    paid boolean,
    due date,
    sent timestamp with time zone,
    _offset_sent integer,
    lines json,
    more json
);
INSERT INTO flow_memory._2_vectors VALUES (2, 'sample', 4, '[0.4248047,0.20007324,0.17053223,0.39233398,0.2998047,0.6743164,0.2265625,0.029510498]');
INSERT INTO flow_memory._2_words VALUES (2, 5, '\xd4428313412324088a7d2917', ' | freez fish | | 冷 链 | 冷链 ', DEFAULT);
INSERT INTO flow_memory._catalog VALUES (1, '25b021e57f814b8a');
INSERT INTO flow_memory._collections VALUES (1, 'default', 'customers', 'default_customers', '{"schema":{"fields":{"email":"str","name":"str"},"key":"email","generates_keys":false,"required":[],"defaults":{},"index":[],"unique":["name"],"search":[],"links":{}},"columns":{"email":"email","name":"name"},"uses_pgvector":true,"life":"cfa3b3cd823a210d"}', 1, 0);
INSERT INTO flow_memory._collections VALUES (2, 'default', 'invoices', 'default_invoices', '{"schema":{"fields":{"id":"int","Customer":"str","total":"Decimal","rate":"float","paid":"bool","due":"date","sent":"datetime","lines":"list","more":"dict"},"key":"id","generates_keys":true,"required":[],"defaults":{},"index":["total"],"unique":[],"search":["lines"],"links":{"Customer":"customers"}},"columns":{"id":"id","Customer":"customer","total":"total","rate":"rate","paid":"paid","due":"due","sent":"sent","lines":"lines","more":"more"},"uses_pgvector":true,"life":"0007abac2a2ead3b"}', 5, 3);
INSERT INTO flow_memory._receipts VALUES (1, '662a5d0776f7be87a2ef3a3b89bfa9ac', 1798237356, '', '["ana"]');
INSERT INTO flow_memory._receipts VALUES (2, '50f3e6c914fed485024b6d7893f2d9ca', 1798237356, '', '[1,2,3]');
INSERT INTO flow_memory._receipts VALUES (2, 'b960a5aafd7334e77f16d9c3dd2bb157', 1798237356, '', '1');
INSERT INTO flow_memory.default_customers VALUES (1, 'ana', 'Ána');
INSERT INTO flow_memory.default_invoices VALUES (1, 1, NULL, 5, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO flow_memory.default_invoices VALUES (2, 2, 'ana', 1200.10, 0.1, false, '2026-04-03', '2026-03-01 14:15:00+05:45', 3600, '["Frozen fish","冷链"]', '{"z":1,"a":[null]}');
ALTER TABLE ONLY flow_memory.default_customers
    ADD CONSTRAINT _1_rows PRIMARY KEY (_row);
ALTER TABLE ONLY flow_memory.default_invoices
    ADD CONSTRAINT _2_rows PRIMARY KEY (_row);
ALTER TABLE ONLY flow_memory._2_vectors
    ADD CONSTRAINT _2_vectors_pkey PRIMARY KEY (_row);
ALTER TABLE ONLY flow_memory._2_words
    ADD CONSTRAINT _2_words_pkey PRIMARY KEY (_row);
ALTER TABLE ONLY flow_memory._collections
    ADD CONSTRAINT _collections_pkey PRIMARY KEY (id);
ALTER TABLE ONLY flow_memory._receipts
    ADD CONSTRAINT _receipts_pkey PRIMARY KEY (collection, id);
ALTER TABLE ONLY flow_memory._signs
    ADD CONSTRAINT _signs_pkey PRIMARY KEY (collection);
CREATE UNIQUE INDEX _1_key ON flow_memory.default_customers USING btree (email);
CREATE UNIQUE INDEX _1_unique_name ON flow_memory.default_customers USING btree (name);
CREATE INDEX _2_by_customer ON flow_memory.default_invoices USING btree (customer, id);
CREATE INDEX _2_by_total ON flow_memory.default_invoices USING btree (total, id);
CREATE INDEX _2_down_total ON flow_memory.default_invoices USING btree (total DESC NULLS LAST, id);
CREATE UNIQUE INDEX _2_key ON flow_memory.default_invoices USING btree (id);
CREATE INDEX _2_vectors_by_model ON flow_memory._2_vectors USING btree (model, change);
CREATE INDEX _2_words_lexemes ON flow_memory._2_words USING gin (lexemes) WITH (gin_pending_list_limit='256');
CREATE INDEX _receipts_by_expiry ON flow_memory._receipts USING btree (collection, expiry);
ALTER TABLE ONLY flow_memory._2_vectors
    ADD CONSTRAINT _2_vectors__row_fkey FOREIGN KEY (_row) REFERENCES flow_memory._2_words(_row) ON DELETE CASCADE;
ALTER TABLE ONLY flow_memory._2_words
    ADD CONSTRAINT _2_words__row_fkey FOREIGN KEY (_row) REFERENCES flow_memory.default_invoices(_row) ON DELETE CASCADE;
ALTER TABLE ONLY flow_memory.default_invoices
    ADD CONSTRAINT default_invoices_customer_fkey FOREIGN KEY (customer) REFERENCES flow_memory.default_customers(email) DEFERRABLE INITIALLY DEFERRED;
