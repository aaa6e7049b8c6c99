-- Each process that takes leases. It lives while its connection does, and while it keeps renewing.
CREATE TABLE gatefold.sessions (
    id bigint PRIMARY KEY,
    machine text NOT NULL,
    pid bigint NOT NULL,
    backend integer NOT NULL,
    lease interval NOT NULL,
    renewed timestamptz NOT NULL
);

-- After a restart of the server, each session has one lease's time to connect again.
CREATE VIEW gatefold.living AS
SELECT id, machine, pid FROM gatefold.sessions
WHERE CASE WHEN renewed < pg_postmaster_start_time()
    THEN clock_timestamp() < pg_postmaster_start_time() + lease
    ELSE clock_timestamp() < renewed + lease AND EXISTS (SELECT FROM pg_stat_get_activity(backend))
END;

CREATE SEQUENCE gatefold.appends;

-- A row with no events is only a lease. The free space keeps a step from touching any index.
CREATE TABLE gatefold.runs (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text COLLATE "C" NOT NULL UNIQUE,
    seq bigint NOT NULL DEFAULT 0,
    hash bytea NOT NULL DEFAULT decode(repeat('00', 32), 'hex'),
    last_append bigint NOT NULL DEFAULT 0,
    queue text COLLATE "C",
    due bigint,
    holder bigint
) WITH (fillfactor = 50);
CREATE INDEX ON gatefold.runs (queue, due, number) WHERE queue IS NOT NULL;

-- A commit is filed under its last event.
CREATE TABLE gatefold.commits (
    run bigint NOT NULL,
    seq bigint NOT NULL,
    hash bytea NOT NULL,
    after_seq bigint NOT NULL,
    after_hash bytea NOT NULL,
    events bytea NOT NULL,
    PRIMARY KEY (run, seq)
);

CREATE TABLE gatefold.blobs (run bigint NOT NULL, hash bytea NOT NULL, bytes bytea NOT NULL, PRIMARY KEY (run, hash));
CREATE TABLE gatefold.snapshots (run bigint PRIMARY KEY, seq bigint NOT NULL, hash bytea NOT NULL, bytes bytea NOT NULL);
CREATE TABLE gatefold.keys (key bytea PRIMARY KEY, run bigint NOT NULL, seq bigint NOT NULL);
CREATE INDEX ON gatefold.keys (run);

-- Many commits in one statement, so that no lock is ever held while the server waits for a client.
-- Each gets 0 if it is in the log, 1 if the log has moved on, and 2 if its lease is lost.
CREATE FUNCTION gatefold.append(
    session bigint, ids text[], leased boolean[],
    after_seqs bigint[], after_hashes bytea[], seqs bigint[], hashes bytea[], events bytea[],
    queues text[], dues bigint[], snapshots bytea[],
    blob_commits integer[], blob_hashes bytea[], blobs bytea[],
    key_commits integer[], keys bytea[], key_seqs bigint[]
) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    log gatefold.runs;
    verdicts integer[];
    written bigint[];
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        IF after_seqs[i] = 0 AND seqs[i] > 0 AND NOT leased[i] THEN
            INSERT INTO gatefold.runs (id) VALUES (ids[i]) ON CONFLICT (id) DO UPDATE SET seq = runs.seq;
        END IF;
        SELECT * INTO log FROM gatefold.runs WHERE id = ids[i] FOR NO KEY UPDATE;
        IF leased[i] AND log.holder IS DISTINCT FROM session THEN
            verdicts[i] := 2;
        ELSIF seqs[i] = after_seqs[i] AND coalesce(log.seq, 0) = seqs[i] THEN
            verdicts[i] := 0;
        ELSIF log.seq = after_seqs[i] AND log.hash = after_hashes[i] THEN
            UPDATE gatefold.runs
            SET seq = seqs[i], hash = hashes[i], last_append = nextval('gatefold.appends'), queue = queues[i], due = dues[i]
            WHERE number = log.number;
            INSERT INTO gatefold.commits VALUES (log.number, seqs[i], hashes[i], log.seq, log.hash, events[i]);
            IF snapshots[i] IS NOT NULL THEN
                INSERT INTO gatefold.snapshots VALUES (log.number, seqs[i], hashes[i], snapshots[i])
                ON CONFLICT (run) DO UPDATE SET seq = excluded.seq, hash = excluded.hash, bytes = excluded.bytes;
            END IF;
            PERFORM pg_notify('gatefold_runs', ids[i]);
            IF queues[i] IS NOT NULL AND (queues[i], dues[i]) IS DISTINCT FROM (log.queue, log.due) THEN
                PERFORM pg_notify('gatefold_duties', '');
            END IF;
            verdicts[i] := 0;
            written[i] := log.number;
        ELSIF EXISTS (SELECT FROM gatefold.commits WHERE run = log.number AND seq = seqs[i] AND hash = hashes[i]) THEN
            verdicts[i] := 0;
        ELSE
            verdicts[i] := 1;
        END IF;
    END LOOP;
    INSERT INTO gatefold.blobs
    SELECT written[i], hash, bytes FROM unnest(blob_commits, blob_hashes, blobs) AS blob (i, hash, bytes)
    WHERE written[i] IS NOT NULL
    ON CONFLICT DO NOTHING;
    INSERT INTO gatefold.keys
    SELECT DISTINCT ON (key) key, written[i], seq FROM unnest(key_commits, keys, key_seqs) AS filed (i, key, seq)
    WHERE written[i] IS NOT NULL ORDER BY key, i DESC
    ON CONFLICT (key) DO UPDATE SET run = excluded.run, seq = excluded.seq;
    RETURN verdicts;
END $$;

CREATE FUNCTION gatefold.release(session bigint, ids text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    any_due boolean;
BEGIN
    -- If this is lost, the lease only lasts as long as its session.
    SET LOCAL synchronous_commit = off;
    DELETE FROM gatefold.runs WHERE id = ANY (ids) AND holder = session AND seq = 0;
    WITH freed AS (UPDATE gatefold.runs SET holder = NULL WHERE id = ANY (ids) AND holder = session RETURNING queue)
    SELECT count(queue) > 0 INTO any_due FROM freed;
    IF any_due THEN
        PERFORM pg_notify('gatefold_duties', '');
    END IF;
END $$;

CREATE FUNCTION gatefold.delete(run_id text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    gone bigint;
BEGIN
    UPDATE gatefold.runs SET seq = 0, hash = DEFAULT, queue = NULL, due = NULL WHERE id = run_id RETURNING number INTO gone;
    DELETE FROM gatefold.commits WHERE run = gone;
    DELETE FROM gatefold.blobs WHERE run = gone;
    DELETE FROM gatefold.snapshots WHERE run = gone;
    DELETE FROM gatefold.keys WHERE run = gone;
    DELETE FROM gatefold.runs WHERE number = gone AND holder IS NULL;
END $$;
