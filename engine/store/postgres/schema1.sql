-- Whatever comes from people is bytea, because text cannot hold NUL and depends on
-- the database's encoding. Columns marked as digests hold store.Digest, because an
-- index cannot hold long values.

-- IF NOT EXISTS would ask for CREATE on the database even where the schema exists.
DO $$ BEGIN
    IF to_regnamespace('gatehouse') IS NULL THEN CREATE SCHEMA gatehouse; END IF;
END $$;

CREATE TABLE gatehouse.version (version integer NOT NULL);
INSERT INTO gatehouse.version VALUES (0);

-- A lease holds for as long as its row exists. Any gateway deletes expired rows,
-- so a renewal and a lapse are ordered by the row's lock and never both happen.
CREATE TABLE gatehouse.leases (
    lease   text PRIMARY KEY,
    expires timestamptz NOT NULL
);

CREATE TABLE gatehouse.conversations (
    id         bytea PRIMARY KEY,
    owner      bytea NOT NULL, -- digest
    agent      bytea NOT NULL, -- digest
    cwd        bytea NOT NULL, -- digest
    subject    bytea NOT NULL, -- digest
    owner_name bytea NOT NULL, -- digest
    length     bigint NOT NULL,
    prompted   boolean NOT NULL,
    updated    timestamptz NOT NULL,
    lease      text,
    head       bytea NOT NULL
);
CREATE INDEX ON gatehouse.conversations (updated, id);
CREATE INDEX ON gatehouse.conversations (owner, agent, updated, id);
CREATE INDEX ON gatehouse.conversations (owner, agent, cwd, updated, id);
CREATE INDEX ON gatehouse.conversations (lease) WHERE lease IS NOT NULL;

CREATE TABLE gatehouse.events (
    conversation bytea REFERENCES gatehouse.conversations ON DELETE CASCADE,
    seq          bigint,
    body         bytea NOT NULL,
    PRIMARY KEY (conversation, seq)
);
-- The default compression spends longer on an image than the rest of its write. PostgreSQL 13 has no other.
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
        EXECUTE 'ALTER TABLE gatehouse.events ALTER body SET COMPRESSION lz4';
    END IF;
END $$;

CREATE TABLE gatehouse.charges (
    person       bytea, -- digest
    day          timestamptz,
    account      bytea, -- digest of agent and model
    issuer       bytea NOT NULL,
    subject      bytea NOT NULL,
    name         bytea NOT NULL,
    agent        bytea NOT NULL,
    model        bytea NOT NULL,
    calls        bigint NOT NULL,
    input        bigint NOT NULL,
    cached_input bigint NOT NULL,
    output       bigint NOT NULL,
    nano_usd     bigint NOT NULL,
    PRIMARY KEY (person, day, account)
);
CREATE INDEX ON gatehouse.charges (day);

CREATE TABLE gatehouse.reservations (
    conversation bytea PRIMARY KEY,
    lease        text NOT NULL REFERENCES gatehouse.leases ON DELETE CASCADE,
    person       bytea NOT NULL, -- digest
    tokens       bigint NOT NULL,
    nano_usd     bigint NOT NULL
);
CREATE INDEX ON gatehouse.reservations (person);

CREATE TABLE gatehouse.trail (
    seq  bigint PRIMARY KEY,
    hash bytea NOT NULL,
    body bytea NOT NULL
);

CREATE TABLE gatehouse.shared_values (
    key   bytea PRIMARY KEY,
    value bytea NOT NULL
);

CREATE TABLE gatehouse.locks (
    name  bytea PRIMARY KEY, -- digest
    lease text NOT NULL REFERENCES gatehouse.leases ON DELETE CASCADE,
    token text NOT NULL
);

-- LISTEN and NOTIFY need no privilege, and signals hold editors' files and answers.
-- So the channel's name is a secret, which never leaves the database.
CREATE TABLE gatehouse.channel AS SELECT gen_random_uuid()::text AS name;

-- Signals too large for NOTIFY wait here briefly.
CREATE UNLOGGED TABLE gatehouse.signals (
    id      text PRIMARY KEY,
    sent    timestamptz NOT NULL DEFAULT now(),
    payload bytea NOT NULL
);

-- The two writes on a turn's path are functions. Each takes one round trip, and no
-- lock is ever held while the database waits for a gateway that may be paused.

CREATE FUNCTION gatehouse.append(
    target bytea, before bigint, bodies bytea[], under text,
    new_head bytea, new_prompted boolean, new_updated timestamptz, new_lease text,
    running boolean, records bytea[], charge gatehouse.charges
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    stored bigint;
BEGIN
    SELECT length INTO stored FROM gatehouse.conversations WHERE id = target FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN 'not found';
    ELSIF under <> '' AND NOT EXISTS (SELECT FROM gatehouse.leases WHERE lease = under) THEN
        RETURN 'lease lost';
    ELSIF stored <> before THEN
        RETURN 'conflict';
    END IF;

    UPDATE gatehouse.conversations
    SET length = before + cardinality(bodies), head = new_head, prompted = new_prompted,
        updated = new_updated, lease = NULLIF(new_lease, '')
    WHERE id = target;
    INSERT INTO gatehouse.events SELECT target, before + n, body FROM unnest(bodies) WITH ORDINALITY AS e (body, n);

    IF charge.person IS NOT NULL THEN
        INSERT INTO gatehouse.charges AS total VALUES (charge.*)
        ON CONFLICT (person, day, account) DO UPDATE SET
            name = COALESCE(NULLIF(excluded.name, ''), total.name),
            calls = total.calls + excluded.calls,
            input = total.input + excluded.input,
            cached_input = total.cached_input + excluded.cached_input,
            output = total.output + excluded.output,
            nano_usd = total.nano_usd + excluded.nano_usd;
    END IF;
    IF charge.person IS NOT NULL OR NOT running THEN
        DELETE FROM gatehouse.reservations WHERE conversation = target;
    END IF;
    -- Last, because every gateway waits for the trail's lock.
    IF cardinality(records) > 0 THEN
        PERFORM gatehouse.record(records);
    END IF;
    RETURN 'done';
END $$;

-- The hash is that of store.Entry.Next.
CREATE FUNCTION gatehouse.record(bodies bytea[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    tip       bigint;
    tip_hash  bytea;
    next_body bytea;
BEGIN
    PERFORM pg_advisory_xact_lock('gatehouse.trail'::regclass::integer, 0);
    SELECT seq, hash INTO tip, tip_hash FROM gatehouse.trail ORDER BY seq DESC LIMIT 1;
    IF NOT FOUND THEN
        tip := 0;
        tip_hash := decode(repeat('00', 32), 'hex');
    END IF;
    FOREACH next_body IN ARRAY bodies LOOP
        tip := tip + 1;
        tip_hash := sha256(tip_hash || int8send(tip) || next_body);
        INSERT INTO gatehouse.trail VALUES (tip, tip_hash, next_body);
    END LOOP;
END $$;
