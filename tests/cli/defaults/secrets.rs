//! Secrets stand nowhere that their reader has no right to, and steps stay confined.
