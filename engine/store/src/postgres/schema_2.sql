-- A run that version 1 wrote has no listing until its next commit.
CREATE TABLE gatefold.listings (
    id text COLLATE "C" PRIMARY KEY,
    listing jsonb,
    started bigint NOT NULL GENERATED ALWAYS AS (coalesce((listing ->> 'started')::bigint, 0)) STORED,
    ended bigint GENERATED ALWAYS AS ((listing ->> 'ended')::bigint) STORED,
    queue text GENERATED ALWAYS AS (listing -> 'admitted' ->> 0) STORED,
    counts_until bigint GENERATED ALWAYS AS ((listing -> 'admitted' ->> 1)::bigint) STORED
);
CREATE INDEX ON gatefold.listings (started, id);
CREATE INDEX ON gatefold.listings (queue, counts_until) WHERE queue IS NOT NULL;
CREATE INDEX ON gatefold.listings (queue) WHERE queue IS NOT NULL AND ended IS NULL;
INSERT INTO gatefold.listings (id) SELECT id FROM gatefold.runs WHERE seq > 0;

DROP FUNCTION gatefold.append;

-- Many commits in one statement, so that no lock is ever held while the server waits for a client.
-- Each gets 0 if it is in the log, 1 if the log or an expected key has moved on, and 2 if its lease is lost.
CREATE FUNCTION gatefold.append(
    session bigint, ids text[], leased boolean[],
    after_seqs bigint[], after_hashes bytea[], seqs bigint[], hashes bytea[], events bytea[],
    queues text[], dues bigint[], snapshots bytea[],
    blob_commits integer[], blob_hashes bytea[], blobs bytea[],
    key_commits integer[], keys bytea[], key_seqs bigint[],
    summaries text[], expected_keys bytea[], expected_ids text[], expected_seqs bigint[]
) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    log gatefold.runs;
    verdicts integer[];
    written bigint[];
    is_expected boolean;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('gatefold key'), name)
    FROM (SELECT DISTINCT hashtext(key::text) AS name FROM unnest(expected_keys) AS key WHERE key IS NOT NULL ORDER BY 1) AS names;
    FOR i IN 1 .. cardinality(ids) LOOP
        IF after_seqs[i] = 0 AND seqs[i] > 0 AND NOT leased[i] THEN
            INSERT INTO gatefold.runs (id) VALUES (ids[i]) ON CONFLICT (id) DO UPDATE SET seq = runs.seq;
        END IF;
        SELECT * INTO log FROM gatefold.runs WHERE id = ids[i] FOR NO KEY UPDATE;
        is_expected := true;
        IF expected_keys[i] IS NOT NULL THEN
            SELECT (max(id), max(filed.seq)) IS NOT DISTINCT FROM (expected_ids[i], expected_seqs[i]) INTO is_expected
            FROM gatefold.keys AS filed JOIN gatefold.runs ON number = run WHERE key = expected_keys[i];
        END IF;
        IF leased[i] AND log.holder IS DISTINCT FROM session THEN
            verdicts[i] := 2;
        ELSIF seqs[i] = after_seqs[i] AND coalesce(log.seq, 0) = seqs[i] THEN
            verdicts[i] := 0;
        ELSIF log.seq = after_seqs[i] AND log.hash = after_hashes[i] AND is_expected THEN
            UPDATE gatefold.runs
            SET seq = seqs[i], hash = hashes[i], last_append = nextval('gatefold.appends'), queue = queues[i], due = dues[i]
            WHERE number = log.number;
            INSERT INTO gatefold.commits VALUES (log.number, seqs[i], hashes[i], log.seq, log.hash, events[i]);
            IF snapshots[i] IS NOT NULL THEN
                INSERT INTO gatefold.snapshots VALUES (log.number, seqs[i], hashes[i], snapshots[i])
                ON CONFLICT (run) DO UPDATE SET seq = excluded.seq, hash = excluded.hash, bytes = excluded.bytes;
            END IF;
            IF summaries[i] IS NOT NULL OR log.seq = 0 THEN
                INSERT INTO gatefold.listings (id, listing) VALUES (ids[i], summaries[i]::jsonb)
                ON CONFLICT (id) DO UPDATE SET listing = excluded.listing WHERE listings.listing IS DISTINCT FROM excluded.listing;
            END IF;
            -- A later commit of this batch may expect the key.
            IF expected_keys[i] IS NOT NULL THEN
                INSERT INTO gatefold.keys
                SELECT key, log.number, filed.seq FROM unnest(key_commits, keys, key_seqs) AS filed (owner, key, seq)
                WHERE owner = i AND key = expected_keys[i]
                ON CONFLICT (key) DO UPDATE SET run = excluded.run, seq = excluded.seq;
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

CREATE OR REPLACE FUNCTION gatefold.delete(run_id text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    gone bigint;
BEGIN
    UPDATE gatefold.runs SET seq = 0, hash = DEFAULT, queue = NULL, due = NULL WHERE id = run_id RETURNING number INTO gone;
    DELETE FROM gatefold.commits WHERE run = gone;
    DELETE FROM gatefold.blobs WHERE run = gone;
    DELETE FROM gatefold.snapshots WHERE run = gone;
    DELETE FROM gatefold.listings WHERE id = run_id;
    DELETE FROM gatefold.keys WHERE run = gone;
    DELETE FROM gatefold.runs WHERE number = gone AND holder IS NULL;
    PERFORM pg_notify('gatefold_runs', run_id);
END $$;
