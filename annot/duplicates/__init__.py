"""Finding copies of one photograph, and images that belong together without being copies.

A copy is the same photograph after resizing, recompression, a flip, a quarter turn, a change of
brightness or conversion to grey. Two frames of a fixed camera are not copies, even if only one small
object tells them apart. `search.Duplicates` runs the steps, each on fewer pairs than the one before:

1. `image_set` decodes every image to a small grey thumbnail. Files with the same bytes are copies
   at once, and only the first of them goes on.
2. `thumbnails` hashes the thumbnails to find the similar pairs without comparing all pairs.
3. `candidates` joins similar images into scenes, and picks the pairs that may be copies. Of a small
   scene it tries every pair. For a large one, `scenes` takes away the common background, and pairs
   each image with the few that are most like it in what remains.
4. `confirmation` decodes a candidate pair again, large enough to show its objects, and looks for a
   spot that differs by more than resizing and compression explain.
5. `search` joins the confirmed pairs into groups, the likeliest pair first.

`related` then finds the images that are not copies but belong in one split: tiles, augmented
versions and neighbouring frames. `transforms`, `filters` and `groups` are tools for all the steps.

Throughout, a row is an image's position in the dataset, a transform is one of the eight flips and
quarter turns, and a box is disputed if only one image of a pair has it.
"""
