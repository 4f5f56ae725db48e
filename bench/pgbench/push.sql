-- One round of a producer.
{push};
