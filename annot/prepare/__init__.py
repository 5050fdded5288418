"""Operations that make one dataset from another."""
