"""Decoding images, always upright."""
