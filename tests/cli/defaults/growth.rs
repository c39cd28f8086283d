//! Retries keep their keys and files, and a large run stays small in memory and on disk.
