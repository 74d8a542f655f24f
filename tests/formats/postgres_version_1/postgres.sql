CREATE SCHEMA flow_memory;
CREATE FUNCTION flow_memory._store_delete_1(entries text, items text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
CREATE FUNCTION flow_memory._store_load_1(path text, wanted text, receipt_ids text) RETURNS TABLE(what text, label bytea, number bigint, content bytea, entry_kind bytea, entry_length bigint, entry_expiry bigint, entry_own_expiry bigint, entry_stamp bytea, entry_last_position bigint)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
CREATE FUNCTION flow_memory._store_sweep_1(before bigint, most_rows bigint, items_left bigint) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
    long_path text,
    key bytea NOT NULL,
    kind bytea NOT NULL,
    length bigint NOT NULL,
    expiry bigint,
    own_expiry bigint,
    value bytea NOT NULL,
    stamp bytea,
    last_position bigint NOT NULL
)
WITH (fillfactor='90');
ALTER TABLE ONLY flow_memory._store_entries ALTER COLUMN value SET STATISTICS 0;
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
ALTER TABLE ONLY flow_memory._store_items ALTER COLUMN value SET STATISTICS 0;
CREATE TABLE flow_memory._store_receipts (
    namespace text NOT NULL COLLATE pg_catalog."C",
    id bytea NOT NULL,
    expiry bigint NOT NULL,
    own_expiry bigint NOT NULL,
    reply bytea NOT NULL
)
WITH (fillfactor='90');
ALTER TABLE ONLY flow_memory._store_receipts ALTER COLUMN reply SET STATISTICS 0;
CREATE TABLE flow_memory.default_notes (
    _row bigint NOT NULL,
    id bigint NOT NULL,
    text text COLLATE pg_catalog."C"
);
INSERT INTO flow_memory._1_vectors VALUES (1, '', 1, NULL);
INSERT INTO flow_memory._1_words VALUES (1, 2, '\x5980825dff38b4f7b10ca219', ' | freez fish | ', DEFAULT);
INSERT INTO flow_memory._catalog VALUES (1, 'ae65fa2ef155024f');
INSERT INTO flow_memory._collections VALUES (1, 'default', 'notes', 'default_notes', '{"schema":{"fields":{"id":"int","text":"str"},"key":"id","generates_keys":false,"required":[],"defaults":{},"index":[],"unique":[],"search":["text"],"links":{}},"columns":{"id":"id","text":"text"},"uses_pgvector":false,"life":"71c8c2001920e820"}', 1, 1);
INSERT INTO flow_memory._receipts VALUES (1, 'e79479501c5452e8518c09c1f60ee5e0', 1798739989, '', '[1]');
INSERT INTO flow_memory._store_entries VALUES (4350004479579687547, 'default:group:ticket%3A7', NULL, '\x64696374696f6e617279', '\x64696374696f6e617279', 2, NULL, NULL, '\x', '\x5b313739383733363338383732323430342c6e756c6c2c6e756c6c5d', 2);
INSERT INTO flow_memory._store_entries VALUES (6877667378378213498, 'default:group:ticket%3A7', NULL, '\x656d707479', '\x6c697374', 0, NULL, NULL, '\x', '\x5b313739383733363338383736393135302c6e756c6c2c6e756c6c5d', 0);
INSERT INTO flow_memory._store_entries VALUES (830893055934114402, 'default:group:ticket%3A7', NULL, '\x6c697374', '\x6c697374', 2, NULL, NULL, '\x', '\x5b313739383733363338383737303339322c6e756c6c2c6e756c6c5d', 2);
INSERT INTO flow_memory._store_entries VALUES (5983377528154008695, 'default:group:ticket%3A7', NULL, '\x74657874', '\x76616c7565', 10, NULL, NULL, '\x22c3a95c753030303022', '\x5b313739383733363338383737313434352c6e756c6c2c6e756c6c5d', 0);
INSERT INTO flow_memory._store_entries VALUES (1974453528703111531, 'default:group:ticket%3A7', NULL, '\x7e7e6e', '\x76616c7565', 20, NULL, NULL, '\x3138343436373434303733373039353531363135', '\x5b313739383733363338383737323936392c6e756c6c2c6e756c6c5d', 0);
INSERT INTO flow_memory._store_entries VALUES (3723484912066382165, 'default:group:a long name a long name a long name a long name a long name a long name a long name a #5d18b98065d39edd536a04cd276c23b3', 'default:group:a long name a long name a long name a long name a long name a long name a long name a long name a long name a long name ', '\x6b', '\x76616c7565', 1, NULL, NULL, '\x31', '\x5b313739383733363338383737353231352c6e756c6c2c6e756c6c5d', 0);
INSERT INTO flow_memory._store_entries VALUES (8923236907913635683, 'default:project', NULL, '\x6578706972696e67', '\x76616c7565', 1, 4952336388776, 4952336388776, '\x31', '\x5b313739383733363338383737363233372c6e756c6c2c6e756c6c5d', 0);
INSERT INTO flow_memory._store_entries VALUES (4799408828066648125, 'default:project', NULL, '\x636f756e74', '\x76616c7565', 1, NULL, NULL, '\x31', '\x5b313739383733363338383737383535322c6e756c6c2c6e756c6c5d', 0);
INSERT INTO flow_memory._store_entries VALUES (2355417306568815386, 'default:project', NULL, '\x73657474696e67', '\x76616c7565', 6, NULL, NULL, '\x226869676822', '\x5b313739383733363338383738313235322c6e756c6c2c6e756c6c5d', 0);
INSERT INTO flow_memory._store_entries VALUES (4558335176542159680, 'default:project', NULL, '\x7e686973746f72793a73657474696e67', '\x6c697374', 2, NULL, NULL, '\x', '\x5b313739383733363338383738313235322c6e756c6c2c6e756c6c5d', 2);
INSERT INTO flow_memory._store_entries VALUES (8910673332314466173, 'default:project', NULL, '\x6f7264657273', '\x76616c7565', 1, NULL, NULL, '\x35', '\x5b313739383733363338383738383235382c6e756c6c2c6e756c6c5d', 0);
INSERT INTO flow_memory._store_entries VALUES (4654069357590770231, 'default:project', NULL, '\x7e686973746f72793a6f7264657273', '\x6c697374', 1, NULL, NULL, '\x', '\x5b313739383733363338383738383235382c6e756c6c2c6e756c6c5d', 1);
INSERT INTO flow_memory._store_entries VALUES (8910502994921200871, 'default:project', NULL, '\x7e7365656e3a6f7264657273', '\x64696374696f6e617279', 1, NULL, NULL, '\x', '\x5b313739383733363338383738383235382c6e756c6c2c6e756c6c5d', 1);
INSERT INTO flow_memory._store_entries VALUES (8890347434147529976, 'default:project', NULL, '\x73656e74', '\x6c697374', 1, NULL, NULL, '\x', '\x5b313739383733363338383739383731322c6e756c6c2c6e756c6c5d', 1);
INSERT INTO flow_memory._store_entries VALUES (6058233399575413600, 'default:project', NULL, '\x7e726f6c65733a6a6f6273', '\x64696374696f6e617279', 1, NULL, NULL, '\x', '\x5b313739383733363338383831343731382c6e756c6c2c6e756c6c5d', 1);
INSERT INTO flow_memory._store_entries VALUES (5191682379264010325, 'default:project', NULL, '\x64656164', '\x6c697374', 1, NULL, NULL, '\x', '\x5b313739383733363338383832333435322c6e756c6c2c6e756c6c5d', 1);
INSERT INTO flow_memory._store_entries VALUES (3134783011929322564, 'default:project', NULL, '\x7e726f6c65733a64656164', '\x64696374696f6e617279', 1, NULL, NULL, '\x', '\x5b313739383733363338383832333435322c6e756c6c2c6e756c6c5d', 1);
INSERT INTO flow_memory._store_entries VALUES (1887578948714214063, 'default:thread:agent-memory:t', NULL, '\x6d65737361676573', '\x6c697374', 1, NULL, NULL, '\x', NULL, 1);
INSERT INTO flow_memory._store_entries VALUES (9122527286727752807, 'default:thread:agent-memory:t', NULL, '\x6f7074696f6e73', '\x64696374696f6e617279', 5, NULL, NULL, '\x', NULL, 5);
INSERT INTO flow_memory._store_entries VALUES (7667221795822182914, 'default:facts:ada', NULL, '\x696473', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, 1);
INSERT INTO flow_memory._store_entries VALUES (7105277256887387020, 'default:facts:ada', NULL, '\x686973746f72793a75736572', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, 1);
INSERT INTO flow_memory._store_entries VALUES (428554770091294470, 'default:facts:ada', NULL, '\x676f6e653a75736572', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, 1);
INSERT INTO flow_memory._store_entries VALUES (8920803143989898447, 'default:facts:ada', NULL, '\x6974656d733a75736572', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, 1);
INSERT INTO flow_memory._store_entries VALUES (945258652296008485, 'default:facts:ada', NULL, '\x776f7264696e67733a75736572', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, 2);
INSERT INTO flow_memory._store_entries VALUES (8079811836523042278, 'default:facts:ada', NULL, '\x63617465676f726965733a75736572', '\x64696374696f6e617279', 1, NULL, NULL, '\x', NULL, 1);
INSERT INTO flow_memory._store_entries VALUES (1450530447808242447, 'default:facts:ada', NULL, '\x6368616e6765733a75736572', '\x6c697374', 2, NULL, NULL, '\x', NULL, 2);
INSERT INTO flow_memory._store_entries VALUES (6596708930991875312, 'default:facts:ada', NULL, '\x777269746573', '\x76616c7565', 1, NULL, NULL, '\x32', NULL, 0);
INSERT INTO flow_memory._store_entries VALUES (4671196426304978585, 'default:project', NULL, '\x6a6f6273', '\x6c697374', 1, NULL, NULL, '\x', '\x5b313739383733363338393231373637312c6e756c6c2c6e756c6c5d', 3);
INSERT INTO flow_memory._store_entries VALUES (5429979733085331975, 'default:project', NULL, '\x7e74616b656e3a6a6f6273', '\x64696374696f6e617279', 1, NULL, NULL, '\x', '\x5b313739383733363338393231373637312c6e756c6c2c6e756c6c5d', 1);
INSERT INTO flow_memory._store_entries VALUES (2304728056697042069, 'default:project', NULL, '\x7e7265636f72643a7e6c6f636b3a6578706f7274', '\x76616c7565', 77, NULL, NULL, '\x7b22746f6b656e223a22366637356435336531393830663861323a36303030303a3130303030222c227374616d70223a5b313739383733363338393232393237352c6e756c6c2c6e756c6c5d7d', '\x5b313739383733363338393232393237352c6e756c6c2c6e756c6c5d', 0);
INSERT INTO flow_memory._store_entries VALUES (3085687146532423744, 'default:project', NULL, '\x65787069726564', '\x6c697374', 1, 1, 1, '\x', '\x5b313739383733363338383737373630322c6e756c6c2c6e756c6c5d', 1);
INSERT INTO flow_memory._store_entries VALUES (8574600725381785474, 'default:project', NULL, '\x7e6a6f623a613463313430653137303764393537343436646564663664', '\x76616c7565', 30, 1, 1, '\x22656462366336646365313232376438373a36303030303a313030303022', '\x5b313739383733363338393231373637312c6e756c6c2c6e756c6c5d', 0);
INSERT INTO flow_memory._store_entries VALUES (8198256360414379241, 'default:project', NULL, '\x7e6c6f636b3a6578706f7274', '\x76616c7565', 30, 1, 1, '\x22366637356435336531393830663861323a36303030303a313030303022', '\x5b313739383733363338393232393237352c6e756c6c2c6e756c6c5d', 0);
INSERT INTO flow_memory._store_format VALUES (1);
INSERT INTO flow_memory._store_items VALUES (4350004479579687547, 1, '\x7a', '\x6b86b273ff34fce19d6b804eff5a3f57', '\x31');
INSERT INTO flow_memory._store_items VALUES (4350004479579687547, 2, '\x61', '\xc23d341e310659d582888b3dea62ad0a', '\x7b2279223a5b5d7d');
INSERT INTO flow_memory._store_items VALUES (830893055934114402, 1, NULL, '\x2fcf2794c9cae4e7b0c63a656f3804d2', '\x7b2262223a31652b31367d');
INSERT INTO flow_memory._store_items VALUES (830893055934114402, 2, NULL, '\xba2df4903a2c14e86dc3bcca58911b44', '\x227822');
INSERT INTO flow_memory._store_items VALUES (3085687146532423744, 1, NULL, '\x6b86b273ff34fce19d6b804eff5a3f57', '\x31');
INSERT INTO flow_memory._store_items VALUES (4558335176542159680, 1, NULL, '\x5b313739383733363338383738303139352c6e756c6c2c6e756c6c5df75ea2fa0675d9da454c5ebe8deb40e0', '\x5b5b313739383733363338383738303139352c6e756c6c2c6e756c6c5d2c352c226c6f77225d');
INSERT INTO flow_memory._store_items VALUES (4558335176542159680, 2, NULL, '\x5b313739383733363338383738313235322c6e756c6c2c6e756c6c5d257c6d468aa2294ed375f8ea11fbaf6e', '\x5b5b313739383733363338383738313235322c6e756c6c2c6e756c6c5d2c352c2268696768225d');
INSERT INTO flow_memory._store_items VALUES (4654069357590770231, 1, NULL, '\x5b313739383733363338383738383235382c6e756c6c2c6e756c6c5d2f4182539a7c683cd01af588d50c3ba0', '\x5b5b313739383733363338383738383235382c6e756c6c2c6e756c6c5d2c32302c355d');
INSERT INTO flow_memory._store_items VALUES (8910502994921200871, 1, '\x6564613531366536633338336631623866326463303866333562643731383162', '\xd10a4bc9e0c1fa4e8f3d7ce2512b8756', '\x223522');
INSERT INTO flow_memory._store_items VALUES (8890347434147529976, 1, NULL, '\xf9c99d8440ec2d4f43439e5333a47530', '\x22612e63737622');
INSERT INTO flow_memory._store_items VALUES (4671196426304978585, 3, NULL, '\x71ce8ff4c179188015b1c36fa4d86d95', '\x2277616974696e6722');
INSERT INTO flow_memory._store_items VALUES (6058233399575413600, 1, '\x7175657565', '\xb5bea41b6c623f7c09f1bf24dcae58eb', '\x74727565');
INSERT INTO flow_memory._store_items VALUES (5191682379264010325, 1, NULL, '\x0453462f31b2bcf68e33a91f781b08dd', '\x226465616422');
INSERT INTO flow_memory._store_items VALUES (3134783011929322564, 1, '\x6a6f623a6a6f6273', '\xb5bea41b6c623f7c09f1bf24dcae58eb', '\x74727565');
INSERT INTO flow_memory._store_items VALUES (1887578948714214063, 1, NULL, '\xe26a4fdb02827da2d4bde4e33af67700', '\x7b22726f6c65223a2275736572222c22636f6e74656e74223a224869227d0909092020200909202009202020090909090920090909090909090920200920092009200920090909090920200920200920092020200909');
INSERT INTO flow_memory._store_items VALUES (9122527286727752807, 1, '\x6c696665', '\x296dea9f96ca05d3ff96cfe4959b7bb9', '\x223863316265393631663564323739336122');
INSERT INTO flow_memory._store_items VALUES (9122527286727752807, 2, '\x6d61785f6d65737361676573', '\xd4735e3a265e16eee03f59718b9b5d03', '\x32');
INSERT INTO flow_memory._store_items VALUES (9122527286727752807, 3, '\x74746c5f6d73', '\x74234e98afe7498fb5daf1f36ac2d78a', '\x6e756c6c');
INSERT INTO flow_memory._store_items VALUES (9122527286727752807, 4, '\x6f776e6572', '\x982c2f9e71df354525a6c3c60fe5f63c', '\x2261646122');
INSERT INTO flow_memory._store_items VALUES (9122527286727752807, 5, '\x6164646564', '\x6b86b273ff34fce19d6b804eff5a3f57', '\x31');
INSERT INTO flow_memory._store_items VALUES (7667221795822182914, 1, '\x32303236313233315f34653438', '\x2884f12c5a4937dbea93b0572d6813ad', '\x227573656422');
INSERT INTO flow_memory._store_items VALUES (1450530447808242447, 1, NULL, '\xe3d4517370e1363aaf3304fcf7dbdd5e', '\x5b2262346466626563386234613131613336222c5b2232303236313233315f34653438225d5d');
INSERT INTO flow_memory._store_items VALUES (7105277256887387020, 1, '\x32303236313233315f34653438', '\x11a41665fef9bdfe1a34ba9305abd6e6', '\x5b7b22636f6e74656e74223a224c6976657320696e204265726c696e222c2263617465676f7279223a22686f6d65222c22637265617465645f6174223a22323032362d31322d33315431363a35393a34382e3938323135302b30303a3030222c22757064617465645f6174223a22323032362d31322d33315431363a35393a34382e3938323135302b30303a3030222c22657870697265735f6174223a6e756c6c2c22726561736f6e223a22656469746564222c22726574697265645f6174223a22323032362d31322d33315431363a35393a34382e3939303237312b30303a3030222c227265706c616365645f6279223a6e756c6c7d5d');
INSERT INTO flow_memory._store_items VALUES (428554770091294470, 1, '\x65363562363730656132663036383131', '\xb5bea41b6c623f7c09f1bf24dcae58eb', '\x74727565');
INSERT INTO flow_memory._store_items VALUES (8920803143989898447, 1, '\x32303236313233315f34653438', '\x6d4a4a1610ebbb3f9762e3f2ea86d120', '\x7b22636f6e74656e74223a224c6976657320696e204c6973626f6e222c2263617465676f7279223a22686f6d65222c22637265617465645f6174223a22323032362d31322d33315431363a35393a34382e3938323135302b30303a3030222c22757064617465645f6174223a22323032362d31322d33315431363a35393a34382e3939303937352b30303a3030222c22657870697265735f6174223a6e756c6c7d');
INSERT INTO flow_memory._store_items VALUES (945258652296008485, 2, '\x3065313337313637653230326334636666366534663435353932376164326238', '\xe4562badaf41c12ff88a19d067ea7459', '\x2232303236313233315f3465343822');
INSERT INTO flow_memory._store_items VALUES (8079811836523042278, 1, '\x686f6d65', '\xb5bea41b6c623f7c09f1bf24dcae58eb', '\x74727565');
INSERT INTO flow_memory._store_items VALUES (1450530447808242447, 2, NULL, '\x0ea45a6eadf35d0134192131991a32a7', '\x5b2261613066343763333935363230313437222c5b2232303236313233315f34653438225d5d');
INSERT INTO flow_memory._store_items VALUES (5429979733085331975, 1, '\x7e6a6f623a613463313430653137303764393537343436646564663664', '\x7ffb4d768387200b37177be77f9bcf5f', '\x7b226974656d223a226162616e646f6e6564222c22617474656d7074223a312c227374616d70223a5b313739383733363338393231373637312c6e756c6c2c6e756c6c5d7d');
INSERT INTO flow_memory._store_receipts VALUES ('default:project', '\x6632376231626465343238633639343334636532666234313066643030363961', 4952422788778, 4952422788778, '\x31');
INSERT INTO flow_memory._store_receipts VALUES ('', '\x326465363338386364663332633136626166303563393437', 4952340000000, 4952340000000, '\x4fb3643ff5b6e1468a5a904d');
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
