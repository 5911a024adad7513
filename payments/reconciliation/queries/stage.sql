-- The lines to be matched: a file's, or the rows that have an open break.
-- The planner needs only rough statistics of them, and the usual sample takes ten times as long.
SET LOCAL work_mem = '128MB'; SET LOCAL jit = off; SET LOCAL default_statistics_target = 10;

CREATE TEMP TABLE staged (
    line              bigint,
    key               text COLLATE "C",
    type              text,
    kind              text COLLATE "C",
    day               date,
    batch             text COLLATE "C",
    payment_reference text,
    reference         text,
    our_key           text,
    amount            bigint,
    currency          text COLLATE "C",
    fee               bigint,
    net               bigint,
    net_currency      text COLLATE "C",
    adds_up           boolean,

    -- The defaults are those of a sound line that is seen for the first time. `recognize.sql` changes the others.
    id                bigint DEFAULT nextval('reconciliation_row_id_seq'),
    copy              integer DEFAULT 1,
    booked            boolean DEFAULT false,
    key_is_held       boolean DEFAULT false,
    tells_batch       boolean,
    held_report       uuid,    -- These three are those of the row that we hold.
    held_cause        uuid,
    held_problem      text,
    fault             text,    -- What is wrong with the line whatever our books say.
    restated_by       bigint
) ON COMMIT DROP;
