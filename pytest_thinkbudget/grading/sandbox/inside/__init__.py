"""The code of the fork server and its children.

The server loads this folder as a package of its own, to stay small and know nothing of the project.
So these modules import each other relatively, and nothing else from pytest_thinkbudget.
"""
