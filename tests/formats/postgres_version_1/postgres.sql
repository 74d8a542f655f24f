CREATE SCHEMA flow_memory;
CREATE FUNCTION flow_memory._store_load_1(path text, wanted text, receipt_ids text) RETURNS TABLE(what text, label bytea, number bigint, content bytea, entry_kind bytea, entry_length bigint, entry_expiry bigint, entry_own_expiry bigint, entry_stamp bytea, last_position bigint)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
CREATE FUNCTION flow_memory._store_lock_1(path text, wanted text, receipt_ids text, wait_ms integer, idle_ms integer) RETURNS TABLE(what text, label bytea, number bigint, content bytea, entry_kind bytea, entry_length bigint, entry_expiry bigint, entry_own_expiry bigint, entry_stamp bytea, last_position bigint)
    LANGUAGE plpgsql
    SET lock_timeout TO '0'
    AS $$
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
CREATE FUNCTION flow_memory._store_save_1(path text, whole_path text, changes_text text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
CREATE TABLE flow_memory._1_vectors (
    _row bigint NOT NULL,
    model text NOT NULL COLLATE pg_catalog."C",
    change bigint NOT NULL,
    vector bytea
);
CREATE TABLE flow_memory._1_words (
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
CREATE TABLE flow_memory._store_entries (
    id bigint NOT NULL,
    namespace text NOT NULL COLLATE pg_catalog."C",
    key bytea NOT NULL,
    kind bytea NOT NULL,
    length bigint NOT NULL,
    expiry bigint,
    own_expiry bigint,
    value bytea NOT NULL,
    stamp bytea,
    long_path text
)
WITH (fillfactor='90');
CREATE TABLE flow_memory._store_format (
    version integer NOT NULL
);
CREATE TABLE flow_memory._store_items (
    entry bigint NOT NULL,
    "position" bigint NOT NULL,
    name bytea,
    digest bytea NOT NULL,
    value bytea NOT NULL
);
CREATE TABLE flow_memory._store_receipts (
    namespace text NOT NULL COLLATE pg_catalog."C",
    id bytea NOT NULL,
    expiry bigint NOT NULL,
    own_expiry bigint NOT NULL,
    reply bytea NOT NULL
)
WITH (fillfactor='90');
CREATE TABLE flow_memory.default_notes (
    _row bigint NOT NULL,
    id bigint NOT NULL,
    text text COLLATE pg_catalog."C"
);
INSERT INTO flow_memory._1_vectors VALUES (1, '', 1, NULL);
INSERT INTO flow_memory._1_words VALUES (1, 2, '\x5980825dff38b4f7b10ca219', ' | freez fish | ', DEFAULT);
INSERT INTO flow_memory._catalog VALUES (1, '88bc0acfbadb6a99');
INSERT INTO flow_memory._collections VALUES (1, 'default', 'notes', 'default_notes', '{"schema":{"fields":{"id":"int","text":"str"},"key":"id","generates_keys":false,"required":[],"defaults":{},"index":[],"unique":[],"search":["text"],"links":{}},"columns":{"id":"id","text":"text"},"uses_pgvector":false,"life":"484470859ad7c138"}', 1, 1);
INSERT INTO flow_memory._receipts VALUES (1, 'd851a7b3eb2d7117a586991d60b8d11b', 1798522421, '', '[1]');
INSERT INTO flow_memory._store_entries VALUES (270802275387505805, 'default:group:ticket%3A7', '\x64696374696f6e617279', '\x64696374696f6e617279', 2, NULL, NULL, '\x', '\x5b313739383531383832303935353930312c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (4275162815490910964, 'default:group:ticket%3A7', '\x656d707479', '\x6c697374', 0, NULL, NULL, '\x', '\x5b313739383531383832303939373238352c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (453707078276794358, 'default:group:ticket%3A7', '\x6c697374', '\x6c697374', 2, NULL, NULL, '\x', '\x5b313739383531383832303939383834392c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (8119240694482346934, 'default:group:ticket%3A7', '\x74657874', '\x76616c7565', 10, NULL, NULL, '\x22c3a95c753030303022', '\x5b313739383531383832313030303137342c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (1474971945688374111, 'default:group:ticket%3A7', '\x7e7e6e', '\x76616c7565', 20, NULL, NULL, '\x3138343436373434303733373039353531363135', '\x5b313739383531383832313030313230312c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (8548782157714700563, 'default:group:a long name a long name a long name a long name a long name a long name a long name a #5d18b98065d39edd536a04cd276c23b3', '\x6b', '\x76616c7565', 1, NULL, NULL, '\x31', '\x5b313739383531383832313030323232352c6e756c6c2c6e756c6c5d', 'default:group:a long name a long name a long name a long name a long name a long name a long name a long name a long name a long name ');
INSERT INTO flow_memory._store_entries VALUES (7589789766816712879, 'default:project', '\x6578706972696e67', '\x76616c7565', 1, 4952118821003, 4952118821003, '\x31', '\x5b313739383531383832313030333337322c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (8603035492009218275, 'default:project', '\x636f756e74', '\x76616c7565', 1, NULL, NULL, '\x31', '\x5b313739383531383832313030353534372c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (2980911280891993657, 'default:project', '\x73657474696e67', '\x76616c7565', 6, NULL, NULL, '\x226869676822', '\x5b313739383531383832313030373930302c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (6022973594264715051, 'default:project', '\x7e686973746f72793a73657474696e67', '\x6c697374', 2, NULL, NULL, '\x', '\x5b313739383531383832313030373930302c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (6035059514361787042, 'default:project', '\x6f7264657273', '\x76616c7565', 1, NULL, NULL, '\x35', '\x5b313739383531383832313031323232382c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (3564090058278060163, 'default:project', '\x7e686973746f72793a6f7264657273', '\x6c697374', 1, NULL, NULL, '\x', '\x5b313739383531383832313031323232382c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (8584281554866819807, 'default:project', '\x7e7365656e3a6f7264657273', '\x64696374696f6e617279', 1, NULL, NULL, '\x', '\x5b313739383531383832313031323232382c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (5942127395081507464, 'default:project', '\x73656e74', '\x6c697374', 1, NULL, NULL, '\x', '\x5b313739383531383832313031363434382c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (4268739591317950066, 'default:project', '\x7e726f6c65733a6a6f6273', '\x64696374696f6e617279', 1, NULL, NULL, '\x', '\x5b313739383531383832313032303835312c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (7793726220417774713, 'default:project', '\x64656164', '\x6c697374', 1, NULL, NULL, '\x', '\x5b313739383531383832313032323835332c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (4127068052178456771, 'default:project', '\x7e726f6c65733a64656164', '\x64696374696f6e617279', 1, NULL, NULL, '\x', '\x5b313739383531383832313032323835332c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (692116437796169011, 'default:thread:agent-memory:t', '\x6f7074696f6e73', '\x64696374696f6e617279', 5, NULL, NULL, '\x', NULL, NULL);
INSERT INTO flow_memory._store_entries VALUES (9056665425384886147, 'default:thread:agent-memory:t', '\x6d65737361676573', '\x6c697374', 1, NULL, NULL, '\x', NULL, NULL);
INSERT INTO flow_memory._store_entries VALUES (840425521541608144, 'default:facts:ada', '\x696473', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, NULL);
INSERT INTO flow_memory._store_entries VALUES (796988465987824985, 'default:facts:ada', '\x6974656d733a75736572', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, NULL);
INSERT INTO flow_memory._store_entries VALUES (8368866650352142048, 'default:facts:ada', '\x776f7264696e67733a75736572', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, NULL);
INSERT INTO flow_memory._store_entries VALUES (1985894073962787020, 'default:facts:ada', '\x63617465676f726965733a75736572', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, NULL);
INSERT INTO flow_memory._store_entries VALUES (4922737378948487548, 'default:facts:ada', '\x6368616e6765733a75736572', '\x6c697374', 2, NULL, NULL, '\x', NULL, NULL);
INSERT INTO flow_memory._store_entries VALUES (5529292122059586829, 'default:facts:ada', '\x777269746573', '\x76616c7565', 1, NULL, NULL, '\x32', NULL, NULL);
INSERT INTO flow_memory._store_entries VALUES (4569931723448179939, 'default:facts:ada', '\x686973746f72793a75736572', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, NULL);
INSERT INTO flow_memory._store_entries VALUES (400375794903522560, 'default:facts:ada', '\x676f6e653a75736572', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, NULL);
INSERT INTO flow_memory._store_entries VALUES (9072788263371870778, 'default:project', '\x6a6f6273', '\x6c697374', 1, NULL, NULL, '\x', '\x5b313739383531383832313236343230362c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (5096418678413140003, 'default:project', '\x7e74616b656e3a6a6f6273', '\x64696374696f6e617279', 1, NULL, NULL, '\x', '\x5b313739383531383832313236343230362c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (4927120022059034897, 'default:project', '\x7e7265636f72643a7e6c6f636b3a6578706f7274', '\x76616c7565', 77, NULL, NULL, '\x7b22746f6b656e223a22306430653862333435346339333364303a36303030303a3130303030222c227374616d70223a5b313739383531383832313236363730362c6e756c6c2c6e756c6c5d7d', '\x5b313739383531383832313236363730362c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (2282875971901731959, 'default:project', '\x65787069726564', '\x6c697374', 1, 1, 1, '\x', '\x5b313739383531383832313030343434392c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (4995486626007991954, 'default:project', '\x7e6a6f623a333062323539346238356533613937366136666237393465', '\x76616c7565', 30, 1, 1, '\x22616634393931333435373165393762363a36303030303a313030303022', '\x5b313739383531383832313236343230362c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_entries VALUES (3339437686041961052, 'default:project', '\x7e6c6f636b3a6578706f7274', '\x76616c7565', 30, 1, 1, '\x22306430653862333435346339333364303a36303030303a313030303022', '\x5b313739383531383832313236363730362c6e756c6c2c6e756c6c5d', NULL);
INSERT INTO flow_memory._store_format VALUES (1);
INSERT INTO flow_memory._store_items VALUES (270802275387505805, 1, '\x7a', '\x6b86b273ff34fce19d6b804eff5a3f57', '\x31');
INSERT INTO flow_memory._store_items VALUES (270802275387505805, 2, '\x61', '\xc23d341e310659d582888b3dea62ad0a', '\x7b2279223a5b5d7d');
INSERT INTO flow_memory._store_items VALUES (453707078276794358, 1, NULL, '\x2fcf2794c9cae4e7b0c63a656f3804d2', '\x7b2262223a31652b31367d');
INSERT INTO flow_memory._store_items VALUES (453707078276794358, 2, NULL, '\xba2df4903a2c14e86dc3bcca58911b44', '\x227822');
INSERT INTO flow_memory._store_items VALUES (2282875971901731959, 1, NULL, '\x6b86b273ff34fce19d6b804eff5a3f57', '\x31');
INSERT INTO flow_memory._store_items VALUES (6022973594264715051, 1, NULL, '\x5b313739383531383832313030363737332c6e756c6c2c6e756c6c5df75ea2fa0675d9da454c5ebe8deb40e0', '\x5b5b313739383531383832313030363737332c6e756c6c2c6e756c6c5d2c352c226c6f77225d');
INSERT INTO flow_memory._store_items VALUES (6022973594264715051, 2, NULL, '\x5b313739383531383832313030373930302c6e756c6c2c6e756c6c5d257c6d468aa2294ed375f8ea11fbaf6e', '\x5b5b313739383531383832313030373930302c6e756c6c2c6e756c6c5d2c352c2268696768225d');
INSERT INTO flow_memory._store_items VALUES (3564090058278060163, 1, NULL, '\x5b313739383531383832313031323232382c6e756c6c2c6e756c6c5d2f4182539a7c683cd01af588d50c3ba0', '\x5b5b313739383531383832313031323232382c6e756c6c2c6e756c6c5d2c32302c355d');
INSERT INTO flow_memory._store_items VALUES (8584281554866819807, 1, '\x6564613531366536633338336631623866326463303866333562643731383162', '\xd10a4bc9e0c1fa4e8f3d7ce2512b8756', '\x223522');
INSERT INTO flow_memory._store_items VALUES (5942127395081507464, 1, NULL, '\xf9c99d8440ec2d4f43439e5333a47530', '\x22612e63737622');
INSERT INTO flow_memory._store_items VALUES (9072788263371870778, 3, NULL, '\x71ce8ff4c179188015b1c36fa4d86d95', '\x2277616974696e6722');
INSERT INTO flow_memory._store_items VALUES (4268739591317950066, 1, '\x7175657565', '\xb5bea41b6c623f7c09f1bf24dcae58eb', '\x74727565');
INSERT INTO flow_memory._store_items VALUES (7793726220417774713, 1, NULL, '\x0453462f31b2bcf68e33a91f781b08dd', '\x226465616422');
INSERT INTO flow_memory._store_items VALUES (4127068052178456771, 1, '\x6a6f623a6a6f6273', '\xb5bea41b6c623f7c09f1bf24dcae58eb', '\x74727565');
INSERT INTO flow_memory._store_items VALUES (692116437796169011, 1, '\x6c696665', '\x0a0e3b62dba5b92d50fb5781e3b60788', '\x223637306234316361343438333032653222');
INSERT INTO flow_memory._store_items VALUES (692116437796169011, 2, '\x6d61785f6d65737361676573', '\xd4735e3a265e16eee03f59718b9b5d03', '\x32');
INSERT INTO flow_memory._store_items VALUES (692116437796169011, 3, '\x74746c5f6d73', '\x74234e98afe7498fb5daf1f36ac2d78a', '\x6e756c6c');
INSERT INTO flow_memory._store_items VALUES (692116437796169011, 4, '\x6f776e6572', '\x982c2f9e71df354525a6c3c60fe5f63c', '\x2261646122');
INSERT INTO flow_memory._store_items VALUES (692116437796169011, 5, '\x6164646564', '\x6b86b273ff34fce19d6b804eff5a3f57', '\x31');
INSERT INTO flow_memory._store_items VALUES (9056665425384886147, 1, NULL, '\xe26a4fdb02827da2d4bde4e33af67700', '\x7b22726f6c65223a2275736572222c22636f6e74656e74223a224869227d');
INSERT INTO flow_memory._store_items VALUES (840425521541608144, 1, '\x32303236313232395f39336562', '\x2884f12c5a4937dbea93b0572d6813ad', '\x227573656422');
INSERT INTO flow_memory._store_items VALUES (4922737378948487548, 1, NULL, '\x1ac26b57ecad3a1389a668fee43d4367', '\x5b2238313962323064653639353062643965222c5b2232303236313232395f39336562225d5d');
INSERT INTO flow_memory._store_items VALUES (4569931723448179939, 1, '\x32303236313232395f39336562', '\x6fda744c030d102db5e3e62865beb7aa', '\x5b7b22636f6e74656e74223a224c6976657320696e204265726c696e222c2263617465676f7279223a22686f6d65222c22637265617465645f6174223a22323032362d31322d32395430343a33333a34312e3132343236352b30303a3030222c22757064617465645f6174223a22323032362d31322d32395430343a33333a34312e3132343236352b30303a3030222c22657870697265735f6174223a6e756c6c2c22726561736f6e223a22656469746564222c22726574697265645f6174223a22323032362d31322d32395430343a33333a34312e3132373331332b30303a3030222c227265706c616365645f6279223a6e756c6c7d5d');
INSERT INTO flow_memory._store_items VALUES (400375794903522560, 1, '\x65363562363730656132663036383131', '\xb5bea41b6c623f7c09f1bf24dcae58eb', '\x74727565');
INSERT INTO flow_memory._store_items VALUES (796988465987824985, 1, '\x32303236313232395f39336562', '\x3e6eac939808ed0950a7788944d6d532', '\x7b22636f6e74656e74223a224c6976657320696e204c6973626f6e222c2263617465676f7279223a22686f6d65222c22637265617465645f6174223a22323032362d31322d32395430343a33333a34312e3132343236352b30303a3030222c22757064617465645f6174223a22323032362d31322d32395430343a33333a34312e3132373839302b30303a3030222c22657870697265735f6174223a6e756c6c7d');
INSERT INTO flow_memory._store_items VALUES (8368866650352142048, 2, '\x3065313337313637653230326334636666366534663435353932376164326238', '\xdd6e23f73b54f529c664abeb72342092', '\x2232303236313232395f3933656222');
INSERT INTO flow_memory._store_items VALUES (1985894073962787020, 1, '\x686f6d65', '\xb5bea41b6c623f7c09f1bf24dcae58eb', '\x74727565');
INSERT INTO flow_memory._store_items VALUES (4922737378948487548, 2, NULL, '\xae636d43b00603a73f45a1a6d3066976', '\x5b2236396632303735353039653931633132222c5b2232303236313232395f39336562225d5d');
INSERT INTO flow_memory._store_items VALUES (5096418678413140003, 1, '\x7e6a6f623a333062323539346238356533613937366136666237393465', '\xa839f2c0b3cd61a455aff29eafc29944', '\x7b226974656d223a226162616e646f6e6564222c22617474656d7074223a312c227374616d70223a5b313739383531383832313236343230362c6e756c6c2c6e756c6c5d7d');
INSERT INTO flow_memory._store_receipts VALUES ('default:project', '\x6632376231626465343238633639343334636532666234313066643030363961', 4952205221005, 4952205221005, '\x31');
INSERT INTO flow_memory._store_receipts VALUES ('', '\x636232636566663465386138303366363539333764626233', 4952124000000, 4952124000000, '\x9cc0a9d3f650ea152b6da1a0');
INSERT INTO flow_memory.default_notes VALUES (1, 1, 'Frozen fish');
ALTER TABLE ONLY flow_memory.default_notes
    ADD CONSTRAINT _1_rows PRIMARY KEY (_row);
ALTER TABLE ONLY flow_memory._1_vectors
    ADD CONSTRAINT _1_vectors_pkey PRIMARY KEY (_row);
ALTER TABLE ONLY flow_memory._1_words
    ADD CONSTRAINT _1_words_pkey PRIMARY KEY (_row);
ALTER TABLE ONLY flow_memory._collections
    ADD CONSTRAINT _collections_pkey PRIMARY KEY (id);
ALTER TABLE ONLY flow_memory._receipts
    ADD CONSTRAINT _receipts_pkey PRIMARY KEY (collection, id);
ALTER TABLE ONLY flow_memory._signs
    ADD CONSTRAINT _signs_pkey PRIMARY KEY (collection);
ALTER TABLE ONLY flow_memory._store_entries
    ADD CONSTRAINT _store_entries_by_key UNIQUE (namespace, key);
ALTER TABLE ONLY flow_memory._store_entries
    ADD CONSTRAINT _store_entries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY flow_memory._store_items
    ADD CONSTRAINT _store_items_pkey PRIMARY KEY (entry, "position");
ALTER TABLE ONLY flow_memory._store_receipts
    ADD CONSTRAINT _store_receipts_pkey PRIMARY KEY (namespace, id);
CREATE UNIQUE INDEX _1_key ON flow_memory.default_notes USING btree (id);
CREATE INDEX _1_vectors_by_model ON flow_memory._1_vectors USING btree (model, change);
CREATE INDEX _1_words_lexemes ON flow_memory._1_words USING gin (lexemes) WITH (gin_pending_list_limit='256');
CREATE INDEX _receipts_by_expiry ON flow_memory._receipts USING btree (collection, expiry);
CREATE INDEX _store_entries_by_expiry ON flow_memory._store_entries USING btree (expiry) WHERE (expiry IS NOT NULL);
CREATE INDEX _store_items_by_digest ON flow_memory._store_items USING btree (((entry + 0)), digest, "position") WHERE (name IS NULL);
CREATE UNIQUE INDEX _store_items_by_name ON flow_memory._store_items USING btree (((entry + 0)), name) WHERE (name IS NOT NULL);
CREATE INDEX _store_items_by_owner ON flow_memory._store_items USING btree (digest) WHERE (name = '\x6f776e6572'::bytea);
CREATE INDEX _store_receipts_by_expiry ON flow_memory._store_receipts USING btree (expiry);
ALTER TABLE ONLY flow_memory._1_vectors
    ADD CONSTRAINT _1_vectors__row_fkey FOREIGN KEY (_row) REFERENCES flow_memory._1_words(_row) ON DELETE CASCADE;
ALTER TABLE ONLY flow_memory._1_words
    ADD CONSTRAINT _1_words__row_fkey FOREIGN KEY (_row) REFERENCES flow_memory.default_notes(_row) ON DELETE CASCADE;
