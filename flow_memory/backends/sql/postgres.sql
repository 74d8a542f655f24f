-- The store's tables in PostgreSQL, and the functions that read and write many of their rows in one round trip.
-- The functions know no command. They exist because a pooler forbids prepared statements, and the server keeps a
-- function's plans. Their names end in a number, so that a later release can add its own beside them.

CREATE TABLE flow_memory._store_entries (
    id bigint PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL,
    key bytea NOT NULL,
    kind bytea NOT NULL,
    length bigint NOT NULL,
    expiry bigint,
    own_expiry bigint,
    value bytea NOT NULL,
    stamp bytea,
    long_path text,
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

-- `wanted` lists keys, each with the items to look up by name or digest, or with `whole` for all of its contents.
-- The rows are the clock, then each entry followed by its items, then the receipts.
CREATE FUNCTION flow_memory._store_load_1(path text, wanted text, receipt_ids text)
RETURNS TABLE (what text, label bytea, number bigint, content bytea,
               entry_kind bytea, entry_length bigint, entry_expiry bigint, entry_own_expiry bigint, entry_stamp bytea,
               last_position bigint)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    e record;
    sought bytea;
BEGIN
    what := 'clock';
    number := floor(extract(epoch FROM clock_timestamp()) * 1000);
    RETURN NEXT;
    FOR e IN
        SELECT * FROM json_to_recordset(wanted::json) AS w (wanted_key bytea, whole boolean, items bytea[]),
        LATERAL (SELECT * FROM flow_memory._store_entries WHERE namespace = path AND key = wanted_key LIMIT 1) AS s
    LOOP
        what := 'entry'; label := e.key; number := e.id;
        content := CASE WHEN e.whole OR length(e.value) <= 8000 THEN e.value ELSE '' END;
        entry_kind := e.kind; entry_length := e.length; entry_stamp := e.stamp;
        entry_expiry := e.expiry; entry_own_expiry := e.own_expiry;
        IF e.kind <> 'value' THEN
            SELECT position INTO last_position FROM flow_memory._store_items
            WHERE entry = e.id ORDER BY position DESC LIMIT 1;
        END IF;
        RETURN NEXT;
        entry_kind := NULL; entry_length := NULL; entry_stamp := NULL;
        entry_expiry := NULL; entry_own_expiry := NULL; last_position := NULL;
        CONTINUE WHEN e.kind = 'value';

        what := 'found';
        FOREACH sought IN ARRAY coalesce(e.items, '{}') LOOP
            label := sought;
            IF e.kind = 'list' THEN
                SELECT position, '' INTO number, content FROM flow_memory._store_items
                WHERE entry + 0 = e.id AND digest = sought AND name IS NULL ORDER BY position LIMIT 1;
            ELSE
                SELECT position, value INTO number, content FROM flow_memory._store_items
                WHERE entry + 0 = e.id AND name = sought;
            END IF;
            RETURN NEXT;
        END LOOP;
        IF e.whole THEN
            RETURN QUERY SELECT 'item', name, NULL::bigint, value,
                NULL::bytea, NULL::bigint, NULL::bigint, NULL::bigint, NULL::bytea, NULL::bigint
            FROM flow_memory._store_items WHERE entry = e.id ORDER BY position;
        END IF;
    END LOOP;

    what := 'receipt';
    IF receipt_ids IS NOT NULL THEN
        FOR label IN SELECT json_array_elements_text(receipt_ids::json)::bytea LOOP
            SELECT expiry, reply INTO number, content FROM flow_memory._store_receipts
            WHERE namespace = path AND id = label;
            RETURN NEXT;
        END LOOP;
    END IF;
END $$;

-- Takes the namespace's lock for the rest of the transaction, and then loads what the last holder committed.
-- With `idle_ms`, the server ends the transaction if its client falls silent, which frees the lock. A client that
-- stops in the middle of a long message is not idle, and only `transaction_timeout`, new in version 17, catches it.
CREATE FUNCTION flow_memory._store_lock_1(path text, wanted text, receipt_ids text, wait_ms int, idle_ms int)
RETURNS TABLE (what text, label bytea, number bigint, content bytea,
               entry_kind bytea, entry_length bigint, entry_expiry bigint, entry_own_expiry bigint, entry_stamp bytea,
               last_position bigint)
LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
    ignored text;  -- an assignment is quicker than PERFORM
BEGIN
    ignored := set_config('lock_timeout', wait_ms::text, true);
    IF idle_ms IS NOT NULL THEN
        ignored := set_config('idle_in_transaction_session_timeout', idle_ms::text, true);
        IF current_setting('transaction_timeout', true) IS NOT NULL THEN
            ignored := set_config('transaction_timeout', (idle_ms * 10)::text, true);
        END IF;
    END IF;
    ignored := pg_advisory_xact_lock(('x' || encode(sha256(convert_to(path, 'UTF8')), 'hex'))::bit(64)::bigint);
    RETURN QUERY SELECT * FROM flow_memory._store_load_1(path, wanted, receipt_ids);
END $$;

-- Applies the changes in the order of their parts here. A part that would be empty is left out.
CREATE FUNCTION flow_memory._store_save_1(path text, whole_path text, changes_text text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    changes jsonb := changes_text;
    r record;
    doomed bigint;
    swept bigint;
    items_left bigint := changes #>> '{sweep, items}';
BEGIN
    IF changes ? 'deleted_entries' THEN
        FOR doomed IN SELECT jsonb_array_elements(changes -> 'deleted_entries')::bigint LOOP
            DELETE FROM flow_memory._store_entries WHERE id = doomed;
            DELETE FROM flow_memory._store_items WHERE entry = doomed;
        END LOOP;
    END IF;
    IF changes ? 'changed_entries' THEN
        FOR r IN SELECT * FROM jsonb_populate_recordset(NULL::flow_memory._store_entries, changes -> 'changed_entries')
        LOOP
            -- A long value is sent only if it was loaded.
            UPDATE flow_memory._store_entries
            SET key = r.key, length = r.length, expiry = r.expiry, own_expiry = r.own_expiry, stamp = r.stamp,
                value = CASE WHEN r.value = '' THEN value ELSE r.value END
            WHERE id = r.id;
        END LOOP;
    END IF;
    IF changes ? 'new_entries' THEN
        INSERT INTO flow_memory._store_entries
        SELECT id, path, key, kind, length, expiry, own_expiry, value, stamp, whole_path
        FROM jsonb_populate_recordset(NULL::flow_memory._store_entries, changes -> 'new_entries');
    END IF;
    IF changes ? 'deleted_items' THEN
        FOR r IN SELECT (pair -> 0)::bigint AS entry_id, (pair -> 1)::bigint AS place
                 FROM jsonb_array_elements(changes -> 'deleted_items') AS pair
        LOOP
            DELETE FROM flow_memory._store_items WHERE entry = r.entry_id AND position = r.place;
        END LOOP;
    END IF;
    IF changes ? 'new_items' THEN
        INSERT INTO flow_memory._store_items
        SELECT (i -> 0)::bigint, (i -> 1)::bigint, (i ->> 2)::bytea, (i ->> 3)::bytea, (i ->> 4)::bytea
        FROM jsonb_array_elements(changes -> 'new_items') AS i;
    END IF;
    IF changes ? 'receipts' THEN
        INSERT INTO flow_memory._store_receipts
        SELECT i ->> 0, (i ->> 1)::bytea, (i -> 2)::bigint, (i -> 3)::bigint, (i ->> 4)::bytea
        FROM jsonb_array_elements(changes -> 'receipts') AS i
        ON CONFLICT (namespace, id)
        DO UPDATE SET expiry = excluded.expiry, own_expiry = excluded.own_expiry, reply = excluded.reply;
    END IF;

    -- The sweep comes last and skips locked rows, so it waits for no other namespace.
    IF changes ? 'sweep' THEN
        DELETE FROM flow_memory._store_receipts WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM flow_memory._store_receipts WHERE expiry <= (changes #> '{sweep, before}')::bigint
            ORDER BY expiry LIMIT (changes #> '{sweep, rows}')::bigint FOR UPDATE SKIP LOCKED));
        FOREACH doomed IN ARRAY ARRAY(
            SELECT id FROM flow_memory._store_entries WHERE expiry <= (changes #> '{sweep, before}')::bigint
            ORDER BY expiry LIMIT (changes #> '{sweep, rows}')::bigint FOR UPDATE SKIP LOCKED)
        LOOP
            DELETE FROM flow_memory._store_items WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM flow_memory._store_items WHERE entry = doomed ORDER BY position LIMIT items_left));
            GET DIAGNOSTICS swept = ROW_COUNT;
            items_left := items_left - swept;
            EXIT WHEN items_left <= 0;
            DELETE FROM flow_memory._store_entries WHERE id = doomed;
        END LOOP;
    END IF;
END $$;

CREATE TABLE flow_memory._store_format (version integer NOT NULL);
INSERT INTO flow_memory._store_format VALUES (1);
