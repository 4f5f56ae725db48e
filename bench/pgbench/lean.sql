-- The loop with nothing around its calls, for counting their instructions.
\set key random(0, {keys} - 1)
{lean_round} \gset
{push};
