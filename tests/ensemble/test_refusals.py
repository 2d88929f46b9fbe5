import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import Perceptron, SGDClassifier
from sklearn.svm import SVC

from sk_dive import RandInitEnsembleClassifier

X, y = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    "change", [{"estimator__alpha": 10.0}, {"estimator": Perceptron()}]
)
def test_a_warm_start_refuses_a_change_that_its_members_would_ignore(change):
    model = RandInitEnsembleClassifier(
        SGDClassifier(), 2, steps_per_cycle=1, warm_start=True
    )
    with pytest.raises(ValueError, match="undo that change"):
        model.fit(X, y).set_params(**change).fit(X, y)


def test_a_member_with_a_precomputed_kernel_is_refused():
    with pytest.raises(ValueError, match="square matrix of pairs"):
        RandInitEnsembleClassifier(SVC(kernel="precomputed")).fit(X @ X.T, y)


def test_a_file_as_the_checkpoint_folder_is_refused():
    with pytest.raises(ValueError, match="checkpoint_dir="):
        RandInitEnsembleClassifier(SVC(), checkpoint_dir=__file__).fit(X, y)


def test_cuda_is_refused_by_name_where_there_is_none(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(ValueError, match="device='cuda:0', but torch finds no CUDA"):
        RandInitEnsembleClassifier(devices=["cuda:0"]).fit(X, y)
