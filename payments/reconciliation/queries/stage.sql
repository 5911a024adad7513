-- The lines to be matched: a file's, or the rows that have an open break.
DROP TABLE IF EXISTS pg_temp.staged;
CREATE TEMP TABLE staged (
    line              integer,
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
);
