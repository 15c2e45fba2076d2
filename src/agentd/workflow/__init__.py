"""The pure core. It does no IO and reads no clock or random source: events go in, and effects come out."""
