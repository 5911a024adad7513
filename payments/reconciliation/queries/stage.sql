-- The planner needs only rough statistics of these tables, and the usual sample takes ten times as long.
SET LOCAL work_mem = '128MB'; SET LOCAL jit = off; SET LOCAL default_statistics_target = 10;

-- A batch of lines on their way to `staged`: a file's, or the rows that have an open break.
CREATE TEMP TABLE incoming (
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
    adds_up           boolean
) ON COMMIT DROP;

CREATE TEMP TABLE named (line bigint, cause uuid) ON COMMIT DROP;

CREATE TEMP TABLE staged (
    LIKE incoming,
    cause        uuid,  -- The payment or payout that it names.
    owner        bigint GENERATED ALWAYS AS (core_subledger_of(cause)) STORED,

    -- The defaults are those of a sound line that is seen for the first time. `recognize.sql` changes the others.
    id           bigint DEFAULT nextval('reconciliation_row_id_seq'),
    copy         integer DEFAULT 1,
    booked       boolean DEFAULT false,
    key_is_held  boolean DEFAULT false,
    tells_batch  boolean,
    held_report  uuid,  -- These two are those of the row that we hold.
    held_problem text,
    fault        text,  -- What is wrong with the line whatever our books say.
    restated_by  bigint
) ON COMMIT DROP;
