"""Writing output whole or not at all, and never over a user's files.

A command first reserves its folder, which takes a lock and checks that the folder may be replaced
(`destination`). It then writes into a hidden folder, which is renamed into place with a marker that
lists the checksum of each file (`staging`). By those the next command tells what has been edited.
"""
