-- The store's tables in PostgreSQL, and the functions that read and delete many of their rows in one round trip.
-- The functions know no command. The server keeps their plans, even behind a pooler, which forbids prepared
-- statements. Their names end in a number, so that a later release can add its own beside them.

CREATE TABLE flow_memory._store_entries (
    id bigint PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL,
    long_path text,
    key bytea NOT NULL,
    kind bytea NOT NULL,
    length bigint NOT NULL,
    expiry bigint,
    own_expiry bigint,
    value bytea NOT NULL,
    stamp bytea,
    last_position bigint NOT NULL,
    CONSTRAINT _store_entries_by_key UNIQUE (namespace, key)
) WITH (fillfactor = 90);
CREATE INDEX _store_entries_by_expiry ON flow_memory._store_entries (expiry) WHERE expiry IS NOT NULL;

CREATE TABLE flow_memory._store_items (
    entry bigint,
    position bigint,
    name bytea,
    digest bytea NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (entry, position)
);
-- A search by `entry + 0` cannot use the primary key, which stale statistics could make the planner walk through.
CREATE INDEX _store_items_by_digest ON flow_memory._store_items ((entry + 0), digest, position) WHERE name IS NULL;
CREATE UNIQUE INDEX _store_items_by_name ON flow_memory._store_items ((entry + 0), name) WHERE name IS NOT NULL;
CREATE INDEX _store_items_by_owner ON flow_memory._store_items (digest) WHERE name = 'owner';

CREATE TABLE flow_memory._store_receipts (
    namespace text COLLATE "C",
    id bytea,
    expiry bigint NOT NULL,
    own_expiry bigint NOT NULL,
    reply bytea NOT NULL,
    PRIMARY KEY (namespace, id)
) WITH (fillfactor = 90);
CREATE INDEX _store_receipts_by_expiry ON flow_memory._store_receipts (expiry);

-- The planner's statistics would keep samples of these after they are erased.
ALTER TABLE flow_memory._store_entries ALTER value SET STATISTICS 0;
ALTER TABLE flow_memory._store_items ALTER value SET STATISTICS 0;
ALTER TABLE flow_memory._store_receipts ALTER reply SET STATISTICS 0;

-- `wanted` lists keys. Each may have `items` to look up by name or digest, a number of items at its `head` or `tail`,
-- or `whole` for all of its contents. The rows are the clock, then each entry followed by its items, then the receipts.
CREATE FUNCTION flow_memory._store_load_1(path text, wanted text, receipt_ids text)
RETURNS TABLE (what text, label bytea, number bigint, content bytea,
               entry_kind bytea, entry_length bigint, entry_expiry bigint, entry_own_expiry bigint, entry_stamp bytea,
               entry_last_position bigint)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    e record;
BEGIN
    what := 'clock';
    number := floor(extract(epoch FROM clock_timestamp()) * 1000);
    RETURN NEXT;
    FOR e IN
        SELECT * FROM json_to_recordset(wanted::json)
            AS w (wanted_key bytea, whole boolean, head bigint, tail bigint, items bytea[]),
        LATERAL (SELECT * FROM flow_memory._store_entries WHERE namespace = path AND key = wanted_key LIMIT 1) AS s
    LOOP
        what := 'entry'; label := e.key; number := e.id;
        content := CASE WHEN e.whole OR length(e.value) <= 8000 THEN e.value ELSE '' END;
        entry_kind := e.kind; entry_length := e.length; entry_stamp := e.stamp;
        entry_expiry := e.expiry; entry_own_expiry := e.own_expiry; entry_last_position := e.last_position;
        RETURN NEXT;
        CONTINUE WHEN e.kind = 'value' OR num_nonnulls(e.whole, e.head, e.tail, e.items) = 0;
        entry_kind := NULL; entry_length := NULL; entry_stamp := NULL;
        entry_expiry := NULL; entry_own_expiry := NULL; entry_last_position := NULL;

        IF e.whole OR e.head > 0 THEN
            what := 'head';
            FOR label, number, content IN
                SELECT name, position, value FROM flow_memory._store_items WHERE entry = e.id
                ORDER BY position LIMIT CASE WHEN e.whole THEN NULL ELSE e.head END
            LOOP RETURN NEXT; END LOOP;
        END IF;
        IF e.tail > 0 THEN
            what := 'tail';
            FOR label, number, content IN
                SELECT * FROM (SELECT name, position, value FROM flow_memory._store_items WHERE entry = e.id
                    ORDER BY position DESC LIMIT e.tail) AS newest ORDER BY position
            LOOP RETURN NEXT; END LOOP;
        END IF;
        CONTINUE WHEN e.items IS NULL;

        what := 'found';
        FOREACH label IN ARRAY e.items LOOP
            IF e.kind = 'list' THEN
                SELECT position, '' INTO number, content FROM flow_memory._store_items
                WHERE entry + 0 = e.id AND digest = label AND name IS NULL ORDER BY position LIMIT 1;
            ELSE
                SELECT position, value INTO number, content FROM flow_memory._store_items
                WHERE entry + 0 = e.id AND name = label;
            END IF;
            RETURN NEXT;
        END LOOP;
    END LOOP;

    IF receipt_ids IS NOT NULL THEN
        what := 'receipt';
        FOR label IN SELECT json_array_elements_text(receipt_ids::json)::bytea LOOP
            SELECT expiry, reply INTO number, content FROM flow_memory._store_receipts
            WHERE namespace = path AND id = label;
            RETURN NEXT;
        END LOOP;
    END IF;
END $$;

-- Each argument is the text of an array: of entries' ids, and of pairs of an id and an item's position.
CREATE FUNCTION flow_memory._store_delete_1(entries text, items text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    doomed bigint;
    pair bigint[];
BEGIN
    FOREACH doomed IN ARRAY entries::bigint[] LOOP
        DELETE FROM flow_memory._store_entries WHERE id = doomed;
        DELETE FROM flow_memory._store_items WHERE entry = doomed;
    END LOOP;
    IF items <> '{}' THEN
        FOREACH pair SLICE 1 IN ARRAY items::bigint[] LOOP
            DELETE FROM flow_memory._store_items WHERE entry = pair[1] AND position = pair[2];
        END LOOP;
    END IF;
END $$;

-- Deletes some rows that had expired by the time `before`, and returns whether it found any. It skips locked rows, so
-- it waits for no other namespace. It comes last in a transaction, so that no other namespace waits long for it.
CREATE FUNCTION flow_memory._store_sweep_1(before bigint, most_rows bigint, items_left bigint) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    doomed bigint;
    swept bigint;
    found_any boolean;
BEGIN
    DELETE FROM flow_memory._store_receipts WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM flow_memory._store_receipts WHERE expiry <= before
        ORDER BY expiry LIMIT most_rows FOR UPDATE SKIP LOCKED));
    found_any := FOUND;
    FOREACH doomed IN ARRAY ARRAY(
        SELECT id FROM flow_memory._store_entries WHERE expiry <= before
        ORDER BY expiry LIMIT most_rows FOR UPDATE SKIP LOCKED)
    LOOP
        found_any := true;
        DELETE FROM flow_memory._store_items WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM flow_memory._store_items WHERE entry = doomed ORDER BY position LIMIT items_left));
        GET DIAGNOSTICS swept = ROW_COUNT;
        items_left := items_left - swept;
        EXIT WHEN items_left <= 0;
        DELETE FROM flow_memory._store_entries WHERE id = doomed;
    END LOOP;
    RETURN found_any;
END $$;

CREATE TABLE flow_memory._store_format (version integer NOT NULL);
INSERT INTO flow_memory._store_format VALUES (1);
