CREATE OR REPLACE FUNCTION pombo.has_unjudged(subscription_ text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pombo.unjudged WHERE subscription = subscription_);
END $$;

-- Takes the events from the front of a subscription's `unjudged`, up to a place in one of its rows, and queues those
-- that have passed. Does nothing if someone else has taken the first.
CREATE OR REPLACE FUNCTION pombo.queue_judged(
    subscription_ text, first_id text, last_number bigint, last_place integer,
    ids_ text[], keys text[], dues timestamptz[], filter_error text
) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
BEGIN
    IF (SELECT ids[1] FROM pombo.unjudged WHERE subscription = subscription_ ORDER BY number LIMIT 1) = first_id THEN
        DELETE FROM pombo.unjudged
        WHERE subscription = subscription_ AND number <= last_number AND (number < last_number OR cardinality(ids) = last_place);
        UPDATE pombo.unjudged SET ids = ids[last_place + 1:] WHERE subscription = subscription_ AND number = last_number;
        IF pombo.enqueue_again(q, ids_, keys, dues) AND filter_error IS NOT NULL THEN
            PERFORM pombo.hold(subscription_, ids_, filter_error);
        END IF;
    END IF;
END $$;
